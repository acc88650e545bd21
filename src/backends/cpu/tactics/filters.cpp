#include "backends/cpu/tactics/filters.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/operations/infinities.h"
#include "backends/cpu/operations/operand.h"
#include "backends/cpu/operations/winograd.h"
#include "backends/cpu/tactics/tactics.h"
#include "base/elements.h"
#include "base/math.h"
#include "base/text.h"
#include "ops/matmul.h"

namespace eaves::cpu {
namespace {

using Weights3 = std::array<double, 3>;

/// For each position, what the three taps are multiplied by: the powers of its point, over its distances to the others.
std::vector<Weights3> filter_transform(int64_t tile) {
  const std::vector<double> points = tile == 2 ? std::vector<double>{0, 1, -1}
                                               : std::vector<double>{0, kNearPoint, -kNearPoint, kFarPoint, -kFarPoint};
  std::vector<Weights3> rows;
  for (const double point : points) {
    double distances = 1;
    for (const double other : points) distances *= other != point ? point - other : 1;
    rows.push_back({1 / distances, point / distances, point * point / distances});
  }
  rows.push_back({0, 0, 1});
  return rows;
}

double weigh(const Weights3& by, double a, double b, double c) { return by[0] * a + by[1] * b + by[2] * c; }

Tensor transform_filters(const LayerGeometry& layer, int64_t tile, int64_t panel) {
  const Tensor weights = floats_of(*layer.weights);
  const std::vector<Weights3> transform = filter_transform(tile);
  const int64_t positions = std::ssize(transform) * std::ssize(transform);
  const int64_t channels = layer.in_channels;
  Tensor packed(DType::Float32, {round_up(layer.out_channels, panel), positions, channels});
  auto* const start = packed.mutable_data<float>();

  for (int64_t first = 0; first < layer.out_channels; first += panel) {
    const int64_t block = first / kWinogradBlock * kWinogradBlock;
    const int64_t position_pitch = round_up(std::min(kWinogradBlock, layer.out_channels - block), panel) * channels;
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t column = 0; column < std::min(panel, layer.out_channels - first); ++column) {
        const float* g = weights.data<float>() + ((first + column) * channels + channel) * 9;
        float* to = start + (block * positions + first - block) * channels + channel * panel + column;
        for (const Weights3& across : transform) {
          const Weights3 lines{weigh(across, g[0], g[1], g[2]), weigh(across, g[3], g[4], g[5]),
                               weigh(across, g[6], g[7], g[8])};
          for (const Weights3& down : transform) {
            *to = static_cast<float>(weigh(down, lines[0], lines[1], lines[2]));
            to += position_pitch;
          }
        }
      }
    }
  }
  return packed;
}

Tensor pack_filters(const LayerGeometry& layer, bool channels_first, bool is_planar, const Kernels& kernels) {
  const Tensor weights = floats_of(*layer.weights);
  const int64_t channels = layer.in_channels / layer.groups;
  const int64_t columns = layer.out_channels / layer.groups;
  const int64_t taps = layer.taps();
  const int64_t depth = taps * channels;
  Tensor packed(DType::Float32, {layer.groups, ceil_div(columns, kernels.panel), depth, kernels.panel});
  auto* to = packed.mutable_data<float>();
  const Operand all{DType::Float32, weights.data(), channels_first ? columns : taps, channels_first ? 1 : depth};
  for (int64_t group = 0; group < layer.groups; ++group) {
    for (int64_t first = 0; first < columns; first += kernels.panel) {
      for (int64_t place = 0; place < taps; ++place, to += channels * kernels.panel) {
        const int64_t tap = is_planar ? place % layer.y.filter * layer.x.filter + place / layer.y.filter : place;
        all.shifted((group * columns + first) * all.column_pitch + tap)
            .pack_to(to, channels, std::min(kernels.panel, columns - first), kernels);
      }
    }
  }
  return packed;
}

Tensor gather_signs(const LayerGeometry& layer) {
  const Tensor weights = floats_of(*layer.weights);
  const int64_t depth = layer.in_channels * layer.taps();
  Tensor packed(DType::UInt64, {ceil_div(layer.out_channels, kWinogradBlock), depth, 2});
  for (int64_t column = 0; column < round_up(layer.out_channels, kWinogradBlock); ++column) {
    Pulls* const pulls = packed.mutable_data<Pulls>() + column / kWinogradBlock * depth;
    const float* const filter = column < layer.out_channels ? weights.data<float>() + column * depth : nullptr;
    for (int64_t i = 0; i < depth; ++i) {
      const float weight = filter != nullptr ? filter[i] : 0;
      pulls[i].up |= uint64_t{weight >= 0} << column % kWinogradBlock;
      pulls[i].down |= uint64_t{weight <= 0} << column % kWinogradBlock;
    }
  }
  return packed;
}

}  // namespace

Tensor floats_of(const Value& constant) {
  if (constant.dtype() == DType::Float32) return constant.constant->aligned();
  Tensor floats(DType::Float32, constant.constant->shape());
  read_floats(*constant.constant, 0, {floats.mutable_data<float>(), static_cast<size_t>(floats.element_count())});
  return floats;
}

PackedConstant direct_filters(const LayerGeometry& layer, const Site& site, const Kernels& kernels) {
  const bool channels_first = layer.node->is(ops::kMatMul) && !ops::transposes_b(*layer.node);
  const bool is_planar = reads_planes(layer, site);
  return {{layer.weights},
          text("{} groups of panels of {}{}{}", layer.groups, kernels.panel, channels_first ? ", from rows" : "",
               is_planar ? ", for planes" : ""),
          [=, &kernels] { return pack_filters(layer, channels_first, is_planar, kernels); }};
}

PackedConstant filter_signs(const LayerGeometry& layer) {
  return {{layer.weights}, "signs", [layer] { return gather_signs(layer); }};
}

bool has_finite_weights(const LayerGeometry& layer) {
  const Tensor weights = floats_of(*layer.weights);
  return std::all_of(weights.data<float>(), weights.data<float>() + weights.element_count(),
                     [](float weight) { return std::isfinite(weight); });
}

PackedConstant winograd_filters(const LayerGeometry& layer, int64_t tile, const Kernels& kernels) {
  return {{layer.weights},
          text("winograd {} in panels of {}", tile, kernels.panel),
          [layer, tile, panel = kernels.panel] { return transform_filters(layer, tile, panel); }};
}

PackedConstant depthwise_filters(const LayerGeometry& layer) {
  return {{layer.weights}, "taps of channels", [layer] {
            const Tensor weights = floats_of(*layer.weights);
            Tensor packed(DType::Float32, {layer.taps(), layer.in_channels});
            auto* to = packed.mutable_data<float>();
            for (int64_t tap = 0; tap < layer.taps(); ++tap)
              for (int64_t channel = 0; channel < layer.in_channels; ++channel)
                *to++ = weights.data<float>()[channel * layer.taps() + tap];
            return packed;
          }};
}

}  // namespace eaves::cpu
