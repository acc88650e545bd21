#include "backends/cpu/operations/slider.h"

#include <algorithm>

#include "backends/cpu/operations/sink.h"
#include "backends/cpu/scratch.h"

namespace eaves::cpu {
namespace {

/// The taps of an output's window that lie from `first` to before `end`.
Share taps_within(const Geometry::Axis& axis, int64_t output, int64_t first, int64_t end) {
  const int64_t corner = output * axis.stride - axis.pad;
  const int64_t from = std::clamp<int64_t>(ceil_div(first - corner, axis.dilation), 0, axis.filter);
  return {from, std::clamp(ceil_div(end - corner, axis.dilation), from, axis.filter) - from};
}

}  // namespace

Slider::Slider(const Step& step, const Kernels& kernels)
    : fields_(step.parameters.get<Shape>("window")),
      weights_slot_(step.parameters.get<int64_t>("window_weights")),
      kernels_(kernels) {
  const auto& kind = step.parameters.get<std::string>("kind");
  kernel_ = kind == "depthwise" ? kernels.depthwise : kind == "maximum" ? kernels.max_pool : kernels.average_pool;
}

const Geometry& Slider::bind(const Call& call) {
  weights_ = call.floats(weights_slot_);
  return g_ = geometry_at(fields_, call.sizes);
}

double Slider::operations() const {
  constexpr double kTapCost = 6;
  return kTapCost * static_cast<double>(g_.images * g_.y.out * g_.x.out * g_.in_channels * g_.y.filter * g_.x.filter);
}

void Slider::compute(const Lines& input, const Block& block, const Target& target, int64_t line_rows) const {
  const FlushDenormals flushing;
  const auto is_three = [](const Geometry::Axis& axis) {
    return axis.filter == 3 && axis.dilation == 1 && axis.stride <= 2;
  };
  if (weights_ != nullptr && is_three(g_.y) && is_three(g_.x) && block.channels.count >= kernels_.lanes &&
      target.residual == nullptr)
    return compute_at_once(input, block, target, line_rows);
  for (int64_t line = 0; line < block.lines.count; ++line)
    compute_line(input, block.lines.first + line, line_of(input, block, part_of(target, line * line_rows, 0)));
}

WindowLine Slider::line_of(const Lines& input, const Block& block, const Target& target) const {
  return {.width = g_.x.in,
          .pixel_pitch = input.pixel_pitch,
          .filter = g_.x.filter,
          .stride = g_.x.stride,
          .dilation = g_.x.dilation,
          .first_x = block.pixels.first * g_.x.stride - g_.x.pad,
          .pixels = block.pixels.count,
          .channels = block.channels.count,
          .out = target,
          .weights = {weights_ != nullptr ? weights_ + block.channels.first : nullptr, g_.in_channels},
          .zeros = zero_line(g_.x.in, input.pixel_pitch, block.channels.count),
          .counted_first = -g_.x.counted_before,
          .counted_end = g_.x.in + g_.x.counted_after};
}

void Slider::compute_at_once(const Lines& input, const Block& block, const Target& target, int64_t line_rows) const {
  thread_local Scratch scratch;
  WindowLine first = line_of(input, block, target);
  const int64_t span = (block.lines.count - 1) * g_.y.stride + g_.y.filter;
  const float** const lines = scratch.reserve<const float*>(span);
  for (int64_t i = 0, y = block.lines.first * g_.y.stride - g_.y.pad; i < span; ++i, ++y)
    lines[i] = y >= 0 && y < g_.y.in ? input.first + y % input.period * input.pitch : first.zeros;
  first.in = lines;
  kernels_.depthwise3({first, block.lines.count, g_.y.stride, line_rows, !input.is_ring});
}

void Slider::compute_line(const Lines& input, int64_t y, WindowLine line) const {
  thread_local Scratch scratch;
  const Share taps = taps_within(g_.y, y, 0, g_.y.in);
  const float** const lines = scratch.reserve<const float*>(taps.count);
  for (int64_t tap = taps.first; tap < taps.end(); ++tap)
    lines[tap - taps.first] =
        input.first + (y * g_.y.stride + tap * g_.y.dilation - g_.y.pad) % input.period * input.pitch;
  line.in = lines;
  line.lines = taps.count;
  if (weights_ != nullptr) line.weights.data += taps.first * g_.x.filter * line.weights.pitch;
  line.counted_lines = taps_within(g_.y, y, -g_.y.counted_before, g_.y.in + g_.y.counted_after).count;
  kernel_(line);
}

}  // namespace eaves::cpu
