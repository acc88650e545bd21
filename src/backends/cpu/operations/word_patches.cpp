#include "backends/cpu/operations/word_patches.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/scratch.h"

namespace eaves::cpu {
namespace {

constexpr int64_t kBfloatBytes = 2;

bool reads_one_pixel(const Geometry::Axis& axis) {
  return axis.filter == 1 && axis.pad == 0 && (axis.out - 1) * axis.stride < axis.in;
}

}  // namespace

int64_t shift_of_bytes(DType dtype, const Dots& dots) {
  if (dtype == DType::Int8 && !dots.takes_signed_bytes) return 128;
  return dtype == DType::UInt8 && dots.takes_signed_bytes ? -128 : 0;
}

WordPatches::WordPatches(const Geometry& geometry, DType dtype, const std::byte* input, uint8_t fill, int64_t group,
                         const Kernels& kernels)
    : g_(geometry),
      input_(input),
      kernels_(kernels),
      is_float_(dtype == DType::Float32),
      channels_(g_.in_channels / g_.groups),
      first_channel_(group * channels_ * g_.channel_pitch),
      pixel_bytes_(channels_ * (is_float_ ? kBfloatBytes : 1)),
      column_bytes_(g_.y.filter * pixel_bytes_),
      flipped_(static_cast<uint8_t>(shift_of_bytes(dtype, *kernels.dots))),
      padding_(fill ^ flipped_),
      needs_copies_(is_float_ || flipped_ != 0 || g_.channel_pitch != 1 || channels_ % sizeof(Word) != 0 ||
                    !reads_one_pixel(g_.y) || !reads_one_pixel(g_.x)) {}

const std::byte* const* WordPatches::rows(Share pixels) const {
  thread_local Scratch start_scratch;
  thread_local Scratch scratch;
  const std::byte** const starts = start_scratch.reserve<const std::byte*>(pixels.count);
  std::byte* to = needs_copies_ ? scratch.reserve<std::byte>(pixels.count * (depth() + 1) * sizeof(Word)) : nullptr;
  for_each_line(pixels, g_.x.out, [&](int64_t line, Share run) {
    const std::byte** const own = starts + (line * g_.x.out + run.first - pixels.first);
    if (needs_copies_) {
      to = copy_run(line, run, to, own);
      return;
    }
    const int64_t start =
        first_channel_ + line / g_.y.out * g_.image_pitch + line % g_.y.out * g_.y.stride * g_.y.pitch;
    for (int64_t i = 0; i < run.count; ++i) own[i] = input_ + start + (run.first + i) * g_.x.stride * g_.x.pitch;
  });
  return starts;
}

/// Returns the end of the copy.
std::byte* WordPatches::copy_run(int64_t line, Share run, std::byte* to, const std::byte** starts) const {
  const Geometry::Axis& x = g_.x;
  const int64_t corner = run.first * x.stride - x.pad;
  const bool shares_columns = x.dilation == 1 && x.stride <= x.filter;
  const int64_t pitch = (shares_columns ? x.stride : x.filter) * column_bytes_;
  for (int64_t i = 0; i < run.count; ++i) starts[i] = to + i * pitch;
  if (shares_columns)
    copy_columns(line, {corner, 1, (run.count - 1) * x.stride + x.filter, to, column_bytes_});
  else
    for (int64_t tap = 0; tap < x.filter; ++tap)
      copy_columns(line, {corner + tap * x.dilation, x.stride, run.count, to + tap * column_bytes_, pitch});
  return to + (run.count - 1) * pitch + x.filter * column_bytes_;
}

void WordPatches::copy_columns(int64_t line, const Columns& columns) const {
  const auto& [first_x, step, count, start, to_pitch] = columns;
  const auto pad = [&](std::byte* to, int64_t from, int64_t end, int64_t bytes) {
    for (int64_t i = from; i < end; ++i) std::memset(to + i * columns.to_pitch, padding_, bytes);
  };
  const int64_t first = std::clamp<int64_t>(ceil_div(-first_x, step), 0, count);
  const int64_t end = std::clamp(ceil_div(g_.x.in - first_x, step), first, count);
  pad(start, 0, first, column_bytes_);
  pad(start, end, count, column_bytes_);

  const int64_t origin = first_channel_ + line / g_.y.out * g_.image_pitch + (first_x + first * step) * g_.x.pitch;
  for (int64_t tap = 0, y = line % g_.y.out * g_.y.stride - g_.y.pad; tap < g_.y.filter; ++tap, y += g_.y.dilation) {
    std::byte* const to = start + tap * pixel_bytes_;
    if (y < 0 || y >= g_.y.in)
      pad(to, first, end, pixel_bytes_);
    else
      copy_pixels(to + first * to_pitch, to_pitch, origin + y * g_.y.pitch, step * g_.x.pitch, end - first);
  }
}

/// From the input's element `first` on.
void WordPatches::copy_pixels(std::byte* to, int64_t to_pitch, int64_t first, int64_t pitch, int64_t count) const {
  if (is_float_)
    return kernels_.dots->round_to_bfloats(to, to_pitch, reinterpret_cast<const float*>(input_) + first, pitch, count,
                                           channels_);
  if (g_.channel_pitch == 1)
    return kernels_.copy_bytes(to, to_pitch, input_ + first, pitch, count, channels_, flipped_);
  const std::byte flipped{flipped_};
  for (int64_t channel = 0; channel < channels_; ++channel) {
    const std::byte* const plane = input_ + first + channel * g_.channel_pitch;
    for (int64_t i = 0; i < count; ++i) to[i * to_pitch + channel] = plane[i * pitch] ^ flipped;
  }
}

}  // namespace eaves::cpu
