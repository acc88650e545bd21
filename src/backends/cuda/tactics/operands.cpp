#include "backends/cuda/tactics/operands.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "backends/cuda/tactics/filters.h"
#include "base/math.h"
#include "ops/quantization.h"

namespace eaves::cuda {

bool is_input_ready(const Problem& problem) {
  const View& view = problem.site->view(problem.layer.input);
  return view.dtype == problem.element_type() && view.conforms_to(problem.layer.layout_for(*problem.layer.input));
}

std::optional<Expr> even_pitch(const Problem& problem, const Value& value) {
  const View& view = problem.site->view(&value);
  const int64_t bytes = element_bytes(value, *problem.site);
  const Dims order = problem.layer.layout_for(value).order;
  std::optional<Expr> pitch;
  Expr pixels = 1;
  for (auto axis = order.rbegin() + 1; axis != order.rend(); pixels = pixels * view.shape[*axis++]) {
    if (view.shape[*axis] == 1) continue;
    if (!pitch) pitch = view.strides[*axis];
    if (view.strides[*axis] != *pitch * pixels) return std::nullopt;
  }
  return pitch ? *pitch * bytes : Expr(round_up(view.shape[order.back()].value() * bytes, 16));
}

int64_t first_input_channel(const Problem& problem, int64_t first_out) {
  const Layer& layer = problem.layer;
  const int64_t multiple = 16 / operand_bytes(problem.multiply);
  return first_out / (layer.out_channels / layer.groups) * (layer.in_channels / layer.groups) / multiple * multiple;
}

int64_t input_span(const Problem& problem, int64_t tile_n) {
  const Layer& layer = problem.layer;
  int64_t span = 0;
  for (int64_t first = 0; first < layer.out_channels; first += tile_n) {
    const int64_t last_group = (std::min(first + tile_n, layer.out_channels) - 1) / (layer.out_channels / layer.groups);
    span = std::max(span, (last_group + 1) * (layer.in_channels / layer.groups) - first_input_channel(problem, first));
  }
  return span;
}

int64_t weight_parts(const Problem& problem) {
  constexpr int64_t kIdleBelow = 64;  // Products for each element that is read or written.
  const Layer& layer = problem.layer;
  const bool is_thin = layer.in_channels * layer.out_channels < kIdleBelow * (layer.in_channels + layer.out_channels);
  return problem.multiply == Multiply::Tf32 && is_thin ? 2 : 1;
}

float part_of(float weight, int64_t part) {
  constexpr uint32_t kTf32Bits = 0xffffe000;
  const auto leading = std::bit_cast<float>(std::bit_cast<uint32_t>(weight) & kTf32Bits);
  if (part == 0) return leading;
  return weight == leading ? weight * 0x1p-30F : weight - leading;
}

int64_t run_for(int64_t columns, const Value& result, const Site& site) {
  const bool is_bytes = ops::is_code(site.view(&result).dtype);
  return std::gcd(columns / 4, is_bytes ? 16 : 16 / std::clamp<int64_t>(element_bytes(result, site), 2, 4));
}

double product_cycles(const Gpu& gpu) {
  switch (gpu.native_architecture()) {
    case 75: return 4;
    case 80:
    case 87: return 2;
    case 90:
    case 100: return 1.55;
    default: return 8;
  }
}

}  // namespace eaves::cuda
