#include "backends/cpu/tactics/word_filters.h"

#include <algorithm>
#include <numeric>

#include "backends/cpu/operations/winograd.h"
#include "backends/cpu/operations/word_patches.h"
#include "backends/cpu/tactics/filters.h"
#include "base/half.h"
#include "base/text.h"
#include "ops/matmul.h"

namespace eaves::cpu {
namespace {

/// Whether each output's weights are a column of the constant, and not a row.
bool has_filters_in_columns(const LayerGeometry& layer) {
  return layer.node->is(ops::kMatMul) && !ops::transposes_b(*layer.node);
}

std::string packing_of(const LayerGeometry& layer, const Dots& dots) {
  return text("{} groups of panels of {} words{}", layer.groups, dots.panel,
              has_filters_in_columns(layer) ? ", from columns" : "");
}

/// A layer's weights where they lie.
template <class T>
class Filters {
 public:
  Filters(const LayerGeometry& layer, Tensor weights)
      : weights_(std::move(weights)), data_(weights_.data<T>()), size_(weights_.element_count() / layer.out_channels) {
    filter_pitch_ = has_filters_in_columns(layer) ? 1 : size_;
    pitch_ = has_filters_in_columns(layer) ? layer.out_channels : 1;
  }

  int64_t size() const { return size_; }
  /// A filter's weights are in the order [channel][y][x].
  T at(int64_t filter, int64_t i) const { return data_[filter * filter_pitch_ + i * pitch_]; }
  int64_t sum_of(int64_t filter) const {
    int64_t sum = 0;
    for (int64_t i = 0; i < size_; ++i) sum += at(filter, i);
    return sum;
  }

 private:
  Tensor weights_;
  const T* data_;
  int64_t size_, filter_pitch_, pitch_;
};

/// Where a column's weight number `i` lies among panels that are `depth` words deep, counted in T.
template <class T>
int64_t place_in_panels(int64_t i, int64_t column, int64_t depth, int64_t panel) {
  constexpr int64_t kInWord = sizeof(Word) / sizeof(T);
  return ((column / panel * depth + i / kInWord) * panel + column % panel) * kInWord + i % kInWord;
}

template <class From, class To>
Tensor pack_words(const LayerGeometry& layer, const Filters<From>& filters, int64_t panel, To (*narrow)(From)) {
  const int64_t channels = layer.in_channels / layer.groups;
  const int64_t columns = layer.out_channels / layer.groups;
  const int64_t depth = ceil_div(filters.size(), int64_t{sizeof(Word) / sizeof(To)});
  Dims places(filters.size());
  for (int64_t i = 0; i < filters.size(); ++i) {
    const int64_t tap = i % layer.taps();
    const int64_t in_patch =
        (tap % layer.x.filter * layer.y.filter + tap / layer.x.filter) * channels + i / layer.taps();
    places[i] = place_in_panels<To>(in_patch, 0, depth, panel);
  }

  Tensor packed(DType::Int32, {layer.groups, ceil_div(columns, panel), depth, panel});
  for (int64_t filter = 0; filter < layer.out_channels; ++filter) {
    const int64_t column = filter / columns * round_up(columns, panel) + filter % columns;
    To* const to = reinterpret_cast<To*>(packed.mutable_data()) + place_in_panels<To>(0, column, depth, panel);
    for (int64_t i = 0; i < filters.size(); ++i) to[places[i]] = narrow(filters.at(filter, i));
  }
  return packed;
}

Tensor pack_starts(const LayerGeometry& layer, int64_t panel, const std::function<Word(int64_t filter)>& start_of) {
  const int64_t columns = layer.out_channels / layer.groups;
  Tensor packed(DType::Int32, {layer.groups, round_up(columns, panel)});
  for (int64_t filter = 0; filter < layer.out_channels; ++filter)
    packed.mutable_data<Word>()[filter / columns * round_up(columns, panel) + filter % columns] = start_of(filter);
  return packed;
}

using Weights3 = std::array<int, 3>;

/// The transforms of the filters times 2 and 24, as kernels/integer_winograd.h expects them.
std::vector<Weights3> integer_transform(int64_t tile) {
  if (tile == 2) return {{-2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}};
  return {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}};
}

Tensor transform_integers(const LayerGeometry& layer, int64_t tile, int64_t panel) {
  const Filters<int8_t> filters(layer, *layer.weights->constant);
  const std::vector<Weights3> transform = integer_transform(tile);
  const int64_t positions = std::ssize(transform) * std::ssize(transform);
  const int64_t depth = ceil_div(layer.in_channels, 2);
  Tensor packed(DType::Int16, {round_up(layer.out_channels, panel), positions, 2 * depth});
  const auto weigh = [](const Weights3& by, const Weights3& taps) {
    return std::inner_product(by.begin(), by.end(), taps.begin(), 0);
  };

  for (int64_t block = 0; block < layer.out_channels; block += kWinogradBlock) {
    const int64_t columns = std::min(kWinogradBlock, layer.out_channels - block);
    int16_t* const start = packed.mutable_data<int16_t>() + block * positions * 2 * depth;
    for (int64_t channel = 0; channel < layer.in_channels; ++channel) {
      for (int64_t column = 0; column < columns; ++column) {
        std::array<Weights3, 3> g{};
        for (int64_t tap = 0; tap < 9; ++tap) g[tap / 3][tap % 3] = int{filters.at(block + column, channel * 9 + tap)};
        int16_t* to = start + place_in_panels<int16_t>(channel, column, depth, panel);
        for (const Weights3& across : transform) {
          const Weights3 lines{weigh(across, g[0]), weigh(across, g[1]), weigh(across, g[2])};
          for (const Weights3& down : transform) {
            *to = static_cast<int16_t>(weigh(down, lines));
            to += round_up(columns, panel) * 2 * depth;
          }
        }
      }
    }
  }
  return packed;
}

}  // namespace

PackedConstant word_filters(const LayerGeometry& layer, const Dots& dots) {
  return {{layer.weights}, packing_of(layer, dots), [layer, panel = dots.panel] {
            if (is_float(layer.weights->dtype()))
              return pack_words(layer, Filters<float>(layer, floats_of(*layer.weights)), panel, float_to_bfloat);
            const Filters<int8_t> filters(layer, *layer.weights->constant);
            return pack_words(layer, filters, panel, +[](int8_t weight) { return weight; });
          }};
}

PackedConstant word_starts(const LayerGeometry& layer, const Dots& dots) {
  const std::string format = "starts of " + packing_of(layer, dots);
  if (layer.bias != nullptr) {
    return {{layer.bias}, format, [layer, panel = dots.panel] {
              const Tensor bias = floats_of(*layer.bias);
              return pack_starts(layer, panel, [&](int64_t i) { return std::bit_cast<Word>(bias.data<float>()[i]); });
            }};
  }
  const int64_t shift = shift_of_bytes(layer.input->dtype(), dots);
  return {{layer.weights}, text("{}, shifted by {}", format, shift), [layer, shift, panel = dots.panel] {
            if (shift == 0) return pack_starts(layer, panel, [](int64_t) { return 0; });
            const Filters<int8_t> filters(layer, *layer.weights->constant);
            return pack_starts(layer, panel, [&](int64_t i) { return static_cast<Word>(-shift * filters.sum_of(i)); });
          }};
}

PackedConstant sums_over_fill(const LayerGeometry& layer, int64_t fill) {
  return {{layer.weights}, text("sums over {}", fill), [layer, fill] {
            const Filters<int8_t> filters(layer, *layer.weights->constant);
            Tensor sums(DType::Float32, {layer.out_channels});
            for (int64_t i = 0; i < layer.out_channels; ++i)
              sums.mutable_data<float>()[i] = static_cast<float>(fill * filters.sum_of(i));
            return sums;
          }};
}

PackedConstant integer_winograd_filters(const LayerGeometry& layer, int64_t tile, const Dots& dots) {
  return {{layer.weights},
          text("integer winograd {} in panels of {}", tile, dots.panel),
          [layer, tile, panel = dots.panel] { return transform_integers(layer, tile, panel); }};
}

int64_t largest_sum(const LayerGeometry& layer) {
  const Filters<int8_t> filters(layer, *layer.weights->constant);
  int64_t largest = 0;
  for (int64_t filter = 0; filter < layer.out_channels; ++filter) {
    int64_t above = 0;
    int64_t below = 0;
    for (int64_t i = 0; i < filters.size(); ++i) {
      above += std::max<int>(filters.at(filter, i), 0);
      below -= std::min<int>(filters.at(filter, i), 0);
    }
    largest =
        std::max(largest, layer.input->dtype() == DType::Int8 ? 128 * (above + below) : 255 * std::max(above, below));
  }
  return largest;
}

}  // namespace eaves::cpu
