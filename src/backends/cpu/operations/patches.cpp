#include "backends/cpu/operations/patches.h"

#include <algorithm>

#include "backends/cpu/scratch.h"
#include "base/math.h"

namespace eaves::cpu {
namespace {

/// Whether each output reads its own pixel, and those lie evenly.
bool is_matrix(const Geometry& g) {
  const auto is_pointwise = [](const Geometry::Axis& axis) {
    return axis.filter == 1 && axis.stride == 1 && axis.pad == 0 && axis.in == axis.out;
  };
  return is_pointwise(g.y) && is_pointwise(g.x) && (g.y.in == 1 || g.y.pitch == g.x.in * g.x.pitch) &&
         (g.images == 1 || g.image_pitch == g.y.in * g.x.in * g.x.pitch);
}

}  // namespace

Patches::Patches(const Geometry& geometry, DType dtype, const std::byte* input, int64_t group, const Kernels& kernels)
    : g_(geometry),
      channels_(g_.in_channels / g_.groups),
      input_(Operand{dtype, input, g_.x.stride * g_.x.pitch, 1}.shifted(group * channels_ * g_.channel_pitch)),
      kernels_(kernels),
      needs_copies_(g_.is_planar != 0 || !is_matrix(g_) || input_.in_place() == nullptr),
      pitch_(needs_copies_ ? staggered(depth()) : g_.x.pitch) {}

Upcoming Patches::upcoming(Share pixels) const {
  return needs_copies_ ? Upcoming() : Upcoming{rows(pixels).data, pixels.count * channels_};
}

Matrix Patches::rows(Share pixels) const {
  if (!needs_copies_) return {input_.in_place() + pixels.first * pitch_, pitch_};
  thread_local Scratch scratch;
  float* const copy = scratch.reserve(pixels.count * pitch_);
  for_each_line(pixels, g_.x.out, [&](int64_t line, Share run) {
    copy_line(line, run, copy + (line * g_.x.out + run.first - pixels.first) * pitch_);
  });
  return {copy, pitch_};
}

/// Each column of the lines under a run is stored once, as [y][channel].
Matrix Patches::interleaved(int64_t line, Share run) const {
  thread_local Scratch pointer_scratch;
  thread_local Scratch scratch;
  const int64_t height = g_.y.filter * channels_;
  const Share columns{run.first * g_.x.stride - g_.x.pad, (run.count - 1) * g_.x.stride + g_.x.filter};
  const int64_t first = std::clamp<int64_t>(0, columns.first, columns.end());
  const int64_t end = std::clamp(g_.x.in, first, columns.end());

  const float** const lines = pointer_scratch.reserve<const float*>(height);
  const float* const zeros = zero_line(end - first, g_.x.pitch, 1);
  const float* const image = input_.in_place() + line / g_.y.out * g_.image_pitch + first * g_.x.pitch;
  for (int64_t tap = 0, y = line % g_.y.out * g_.y.stride - g_.y.pad; tap < g_.y.filter; ++tap, y += g_.y.dilation)
    for (int64_t channel = 0; channel < channels_; ++channel)
      lines[tap * channels_ + channel] =
          y >= 0 && y < g_.y.in ? image + y * g_.y.pitch + channel * g_.channel_pitch : zeros;

  float* const copy = scratch.reserve(columns.count * height);
  float* const inside = std::fill_n(copy, (first - columns.first) * height, 0.0F);
  kernels_.interleave(inside, lines, height, g_.x.pitch, end - first);
  std::fill(inside + (end - first) * height, copy + columns.count * height, 0.0F);
  return {copy, g_.x.stride * height};
}

void Patches::copy_line(int64_t line, Share run, float* to) const {
  // Adjoining taps are copied as one, which matters where there are few channels.
  const int64_t taps_at_once = g_.x.dilation * g_.x.pitch == channels_ ? g_.x.filter : 1;
  for (int64_t tap_y = 0; tap_y < g_.y.filter; ++tap_y, to += g_.x.filter * channels_) {
    const int64_t y = line % g_.y.out * g_.y.stride + tap_y * g_.y.dilation - g_.y.pad;
    if (y < 0 || y >= g_.y.in) {
      clear(to, run.count, g_.x.filter);
      continue;
    }
    const int64_t start = line / g_.y.out * g_.image_pitch + y * g_.y.pitch;
    for (int64_t tap = 0; tap < g_.x.filter; tap += taps_at_once)
      copy_taps(start, run, {tap, taps_at_once}, to + tap * channels_);
  }
}

/// Some adjoining taps of a run of outputs, from the input line at `start`.
void Patches::copy_taps(int64_t start, Share run, Share taps, float* to) const {
  const Geometry::Axis& x = g_.x;
  const int64_t shift = taps.first * x.dilation - x.pad;
  const int64_t reach = (taps.count - 1) * x.dilation;
  const int64_t first = std::clamp(ceil_div(-shift, x.stride), run.first, run.end());
  const int64_t end = std::clamp(ceil_div(x.in - shift - reach, x.stride), first, run.end());
  if (first < end)
    input_.shifted(start + (first * x.stride + shift) * x.pitch)
        .copy_to(to + (first - run.first) * pitch_, pitch_, end - first, taps.count * channels_, kernels_);

  for (const Share edge : {Share{run.first, first - run.first}, Share{end, run.end() - end}}) {
    if (edge.count == 0) continue;
    float* const at = to + (edge.first - run.first) * pitch_;
    if (taps.count == 1)
      clear(at, edge.count, 1);
    else
      for (int64_t tap = 0; tap < taps.count; ++tap)
        copy_taps(start, edge, {taps.first + tap, 1}, at + tap * channels_);
  }
}

void Patches::clear(float* to, int64_t pixels, int64_t taps) const {
  for (int64_t pixel = 0; pixel < pixels; ++pixel) std::fill_n(to + pixel * pitch_, taps * channels_, 0.0F);
}

}  // namespace eaves::cpu
