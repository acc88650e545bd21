#pragma once

#include "backends/cpu/operations/geometry.h"
#include "backends/cpu/operations/operation.h"

namespace eaves::cpu {

/// A convolution's input as the A of a product of words: bytes as they are, and floats rounded to bfloat16. Each output
/// pixel's row is the inputs under its window, as [x][y][channel], so that the rows of a line overlap.
class WordPatches {
 public:
  /// Those of one group of channels.
  WordPatches(const Geometry& geometry, DType dtype, const std::byte* input, uint8_t fill, int64_t group,
              const Kernels& kernels);

  /// False where the rows lie in the input, as they mostly do under a 1x1 filter.
  bool needs_copies() const { return needs_copies_; }
  /// In words. The last may end in any bytes, which weights of zero must meet.
  int64_t depth() const { return ceil_div(g_.x.filter * column_bytes_, int64_t{sizeof(Word)}); }

  /// The start of each pixel's row, valid until this thread asks again.
  const std::byte* const* rows(Share pixels) const;

 private:
  /// Columns of the input that lie evenly, and of the copy.
  struct Columns {
    int64_t first_x, step, count;
    std::byte* to;
    int64_t to_pitch;
  };

  std::byte* copy_run(int64_t line, Share run, std::byte* to, const std::byte** starts) const;
  void copy_columns(int64_t line, const Columns& columns) const;
  void copy_pixels(std::byte* to, int64_t to_pitch, int64_t first, int64_t pitch, int64_t count) const;

  const Geometry& g_;
  const std::byte* input_;
  const Kernels& kernels_;
  bool is_float_;
  int64_t channels_, first_channel_;
  int64_t pixel_bytes_, column_bytes_;
  uint8_t flipped_;  ///< The bits that turn a byte into one of the sign that the kernel takes.
  uint8_t padding_;  ///< Already flipped.
  bool needs_copies_;
};

/// What that flipping adds to a byte of this type.
int64_t shift_of_bytes(DType dtype, const Dots& dots);

}  // namespace eaves::cpu
