#include "backends/cpu/operations/any_patches.h"

#include <algorithm>

namespace eaves::cpu {

AnyPatches::AnyPatches(const Step& step)
    : input_(step.inputs[0]),
      output_shape_(step.outputs[0].shape),
      pads_(step.parameters.get<Shape>("pads")),
      is_transposed_(step.parameters.get<int64_t>("is_transposed") != 0) {
  for (size_t i = 0; i < pads_.size(); ++i) {
    const auto entry = [&](std::string_view name) { return step.parameters.get<Dims>(name).at(i); };
    if (i > 0) line_taps_ *= axes_.back().filter;
    axes_.push_back({.filter = entry("size"), .stride = entry("strides"), .dilation = entry("dilations")});
  }
}

void AnyPatches::bind(const Call& call) {
  call_ = &call;
  pixels_ = evaluate(output_shape_[0], call.sizes);
  image_pitch_ = evaluate(input_.strides[0], call.sizes);
  channel_pitch_ = evaluate(input_.strides[1], call.sizes);
  for (size_t i = 0; i < axes_.size(); ++i) {
    axes_[i].in = evaluate(input_.shape[i + 2], call.sizes);
    axes_[i].out = evaluate(output_shape_[i + 2], call.sizes);
    axes_[i].pad = evaluate(pads_[i], call.sizes);
    axes_[i].pitch = evaluate(input_.strides[i + 2], call.sizes);
    pixels_ *= axes_[i].out;
  }
}

void AnyPatches::copy(Share pixels, Share channels, float* to, int64_t pitch) const {
  const int64_t width = axes_.back().out;
  for_each_line(pixels, width, [&](int64_t line, Share run) {
    copy_run(line, run, channels, to + (line * width + run.first - pixels.first) * pitch, pitch);
  });
}

/// A tap links place i of one side with place i * stride + shift of the other, which is the input unless transposed.
AnyPatches::Reach AnyPatches::reach_of(const Axis& axis, int64_t tap, Share outputs) const {
  const int64_t shift = tap * axis.dilation - axis.pad;
  const Share inputs{0, axis.in};
  const Share coarse = is_transposed_ ? inputs : outputs;
  const Share fine = is_transposed_ ? outputs : inputs;
  const int64_t first = std::max(coarse.first, ceil_div(fine.first - shift, axis.stride));
  const int64_t count = std::max<int64_t>(std::min(coarse.end(), ceil_div(fine.end() - shift, axis.stride)) - first, 0);
  const int64_t linked = first * axis.stride + shift;
  return is_transposed_ ? Reach{count, linked, axis.stride, first, 1} : Reach{count, first, 1, linked, axis.stride};
}

std::optional<int64_t> AnyPatches::line_under(int64_t line, int64_t tap) const {
  int64_t start = 0;
  for (auto axis = axes_.rbegin() + 1; axis != axes_.rend(); ++axis) {
    const Reach reach = reach_of(*axis, tap % axis->filter, {line % axis->out, 1});
    if (reach.count == 0) return std::nullopt;
    start += reach.first_input * axis->pitch;
    tap /= axis->filter;
    line /= axis->out;
  }
  return start + line * image_pitch_;
}

void AnyPatches::copy_run(int64_t line, Share run, Share channels, float* to, int64_t pitch) const {
  const Axis& x = axes_.back();
  const auto clear = [&](float* column, int64_t first, int64_t end, int64_t floats) {
    for (int64_t pixel = first; pixel < end; ++pixel) std::fill_n(column + (pixel - run.first) * pitch, floats, 0.0F);
  };
  const bool leaves_gaps = is_transposed_ && x.stride > 1;
  for (int64_t line_tap = 0; line_tap < line_taps_; ++line_tap, to += x.filter * channels.count) {
    const std::optional<int64_t> start = line_under(line, line_tap);
    if (!start || leaves_gaps) clear(to, run.first, run.end(), x.filter * channels.count);
    for (int64_t tap = 0; start && tap < x.filter; ++tap) {
      float* const column = to + tap * channels.count;
      const auto [count, first_output, output_step, first_input, input_step] = reach_of(x, tap, run);
      if (!leaves_gaps) {
        const int64_t first = count > 0 ? first_output : run.end();
        clear(column, run.first, first, channels.count);
        clear(column, first + count, run.end(), channels.count);
      }
      if (count == 0) continue;
      Operand{input_.dtype, call_->inputs[0], input_step * x.pitch, channel_pitch_}
          .shifted(*start + first_input * x.pitch + channels.first * channel_pitch_)
          .copy_to(column + (first_output - run.first) * pitch, output_step * pitch, count, channels.count,
                   call_->kernels);
    }
  }
}

}  // namespace eaves::cpu
