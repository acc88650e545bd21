#include "backends/cpu/operations/slider.h"

#include <algorithm>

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
    : fields_(step.parameters.get<Shape>("window")), weights_slot_(step.parameters.get<int64_t>("window_weights")) {
  const auto& kind = step.parameters.get<std::string>("kind");
  kernel_ = kind == "depthwise" ? kernels.depthwise : kind == "maximum" ? kernels.max_pool : kernels.average_pool;
  if (weights_slot_ >= 0) zeros_.resize(step.inputs[weights_slot_].shape.back().value());
}

const Geometry& Slider::bind(const Call& call) {
  weights_ = call.floats(weights_slot_);
  return g_ = geometry_at(fields_, call.sizes);
}

double Slider::operations() const {
  constexpr double kTapCost = 6;
  return kTapCost * static_cast<double>(g_.images * g_.y.out * g_.x.out * g_.in_channels * g_.y.filter * g_.x.filter);
}

void Slider::compute(Lines input, int64_t y, Share pixels, const Target& target) const {
  thread_local Scratch scratch;
  const Share taps = taps_within(g_.y, y, 0, g_.y.in);
  const float** lines = scratch.reserve<const float*>(taps.count);
  for (int64_t tap = taps.first; tap < taps.end(); ++tap)
    lines[tap - taps.first] =
        input.first + (y * g_.y.stride + tap * g_.y.dilation - g_.y.pad) % input.period * g_.y.pitch;

  const FlushDenormals flushing;
  kernel_({.in = lines,
           .lines = taps.count,
           .width = g_.x.in,
           .pixel_pitch = g_.x.pitch,
           .filter = g_.x.filter,
           .stride = g_.x.stride,
           .dilation = g_.x.dilation,
           .first_x = pixels.first * g_.x.stride - g_.x.pad,
           .pixels = pixels.count,
           .channels = g_.in_channels,
           .out = target,
           .weights = weights_ != nullptr ? weights_ + taps.first * g_.x.filter * g_.in_channels : nullptr,
           .zeros = zeros_.data(),
           .counted_lines = taps_within(g_.y, y, -g_.y.counted_before, g_.y.in + g_.y.counted_after).count,
           .counted_first = -g_.x.counted_before,
           .counted_end = g_.x.in + g_.x.counted_after});
}

}  // namespace eaves::cpu
