// The innermost loops, compiled once for each instruction set. Pitches count elements.
#pragma once

#include <cstdint>
#include <limits>

#include "backends/cpu/dots/dots.h"
#include "ir/expr.h"

namespace eaves::cpu {

/// The most floats in a vector of any instruction set.
inline constexpr int64_t kMostLanes = 16;
/// The rows of a product that stay in registers together.
inline constexpr int64_t kTileRows = 6;
/// The pixels of a WindowLine, and the lines of a WindowBlock, that a depthwise filter computes together.
inline constexpr int64_t kDepthwisePixels = 7;
inline constexpr int64_t kDepthwiseLines = 4;
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

constexpr bool is_byte(DType dtype) { return dtype == DType::UInt8 || dtype == DType::Int8; }
constexpr bool is_half(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }

/// A part of a matrix.
struct Rectangle {
  int64_t first_row, rows;
  int64_t first_column, columns;
};

/// Where sums go, each as clamp(sum + bias + residual). Its rows are pixels, and its columns channels.
struct Target {
  float* data;
  int64_t pitch;
  const float* bias = nullptr;
  const float* residual = nullptr;
  int64_t residual_pitch = 0;
  float low = -kInfinity;
  float high = kInfinity;
};

struct Matrix {
  const float* data = nullptr;
  int64_t pitch = 0;
};

/// Memory that will be read soon. It need not exist.
struct Upcoming {
  const float* data = nullptr;
  int64_t count = 0;
};

struct Product {
  Matrix a;
  /// Its rows are panels, each as [depth][Kernels::panel], and zero past the last column.
  Matrix b;
  int64_t rows, columns, depth;
  Target out;
  Matrix start;   ///< Sums to go on from, if any. Its rows are padded to whole vectors.
  Upcoming next;  ///< What to fetch towards the end. The default is the panel after B's last.
};

/// A line of outputs of a window that slides over each channel by itself.
struct WindowLine {
  const float* const* in;  ///< Pixel 0 of each input line under the window. Lines of padding are left out.
  int64_t lines;
  int64_t width, pixel_pitch;
  int64_t filter, stride, dilation;
  int64_t first_x;  ///< Under the first output's first tap; negative in the padding.
  int64_t pixels, channels;
  Target out;

  Matrix weights;                ///< A row of channels for each tap of each line.
  const float* zeros = nullptr;  ///< A pixel of padding.

  /// An average divides by these lines times its taps from `counted_first` to before `counted_end`.
  int64_t counted_lines = 0, counted_first = 0, counted_end = 0;
};

/// Several lines of a 3x3 depthwise convolution without dilation, which has a vector of channels at least.
struct WindowBlock {
  WindowLine first;  ///< Its `in` goes on for all lines, and has lines of zeros for the padding.
  int64_t lines, line_stride;
  int64_t line_rows;  ///< The target's rows from one line to the next.
  bool is_far;        ///< Whether the input is unlikely to be in the second cache.
};

/// Winograd's F(m x m, 3 x 3) evaluates at 0, infinity, 1 and -1 for m = 2. For m = 4 the pairs are these two, which
/// lose a third as much precision as the usual 1 and 2.
inline constexpr double kNearPoint = 2.0 / 3;
inline constexpr double kFarPoint = 3.0 / 2;

/// A tile of (m + 2)^2 pixels, to be transformed. It has a vector of channels at least.
struct WinogradInput {
  const float* const* pixels;
  int64_t channels;
  int64_t ahead;  ///< From these pixels to some that a later tile needs.
  float* out;
  int64_t position_pitch;
};

/// A tile of products, padded to whole vectors, which become `lines` x `pixels` outputs.
struct WinogradOutput {
  const float* in;
  int64_t position_pitch;
  int64_t lines, pixels, channels;
  Target out;
  int64_t line_rows;  ///< The target's rows from one line to the next.
};

/// The same tile of bytes, which has twice a vector's floats in channels at least.
struct IntegerWinogradInput {
  const std::byte* const* pixels;
  bool is_signed;
  int64_t channels;
  int16_t* out;
  int64_t position_pitch;
};

/// Winograd's method on integers is exact for sums that would fit an int32 with so many bits less.
constexpr int lost_bits(int64_t tile) { return tile == 2 ? 2 : 6; }

struct WinogradKernels {
  /// Takes NaNs and infinities for zero, and returns false if there may have been any.
  bool (*input)(const WinogradInput& tile);
  void (*output)(const WinogradOutput& tile);

  void (*integer_input)(const IntegerWinogradInput& tile);
  /// From int32 to int32, in whole vectors. The target is bare.
  void (*integer_output)(const WinogradOutput& tile);
};

/// Applies an operation to arrays that are padded to whole vectors. Bool is 0 or 1. Spare operands are not read.
using VectorFunction = void (*)(const float* a, const float* b, const float* c, float* out, int64_t count);

/// How many earlier values a Pipeline can come back to.
inline constexpr int kMostKept = 4;

/// What a Pipeline does to each value, in float32.
struct Stage {
  enum class Kind : uint8_t {
    // With an operand for each column at `data`, or else with `scalar`.
    Add,
    Multiply,
    Divide,
    AtLeast,
    AtMost,
    MultiplyNegatives,

    Apply,  ///< `function`, of one operand.
    Round,
    ZeroNan,
    /// Takes the entry of the 256 bytes at `data` whose place a Pipeline would store as UInt8, with `shift` for `zero`.
    LookUp,

    // These add (element + shift) * scalar, from the matrix at `data`.
    AddUInt8s,
    AddInt8s,
    AddFloats,
    MultiplyByFloats,  ///< By the element itself.

    // With the value in the place `kept`.
    Keep,
    Recall,
    AddKept,
    MultiplyByKept,
  };

  Kind kind;
  float scalar = 0, shift = 0;
  const void* data = nullptr;
  int64_t pitch = 0;
  VectorFunction function = nullptr;
  int kept = 0;
};

/// The way of a kernel's sums, or of any matrix, into a matrix of floats or bytes.
struct Pipeline {
  DType from;  ///< Float32, Int32 or a byte.
  const Stage* stages;
  int64_t count;
  DType dtype;
  /// For bytes, values must fit an int32 or be negative. They are rounded, moved by this, and saturated.
  int32_t zero;
  void* out;
  int64_t pitch;
  const int32_t* offsets = nullptr;  ///< For each column, what is added to an Int32 before it becomes a float.
};

/// A pipeline is fastest on so many columns at a time, from left to right.
inline constexpr int64_t kPipedColumns = 64;

/// What a part of the result is made from.
struct Sums {
  Rectangle part;
  const void* data;
  int64_t pitch;
};

struct Kernels {
  int64_t lanes;
  int64_t panel;  ///< The columns of a product that stay in registers together.

  void (*multiply)(const Product& product);
  /// Stores the sum of two matrices, of which the second may be missing.
  void (*add_into)(const Target& out, Matrix a, Matrix b, int64_t rows, int64_t columns);
  WinogradKernels winograd2, winograd4;
  const Dots* dots;
  void (*pipe)(const Pipeline& pipeline, const Sums& sums);

  void (*depthwise)(const WindowLine& line);
  void (*depthwise3)(const WindowBlock& block);
  void (*max_pool)(const WindowLine& line);
  void (*average_pool)(const WindowLine& line);

  /// Null for an operation that has no vector form.
  VectorFunction (*function_for)(Op op);
  /// Combines the elements of each of adjoining rows by Add, Mul, Min or Max.
  void (*fold)(Op combiner, float identity, const float* values, int64_t rows, int64_t count, float* totals);
  void (*add_widened)(const float* terms, double* totals, int64_t count);
  /// Fills each of adjoining rows with its value, and may go on to the end of a vector.
  void (*spread)(const float* values, float* out, int64_t rows, int64_t count);
  void (*copy_rows)(float* to, int64_t to_pitch, const float* from, int64_t from_pitch, int64_t rows, int64_t count);
  /// The same from rows whose elements lie `step` apart, as those of a transposed matrix do.
  void (*gather_rows)(float* to, int64_t to_pitch, const float* from, int64_t from_pitch, int64_t step, int64_t rows,
                      int64_t count);
  /// Takes an element of each line in turn, `length` times. Those of a line lie `step` apart.
  void (*interleave)(float* to, const float* const* lines, int64_t count, int64_t step, int64_t length);

  /// Flips the bits `flipped` of each byte.
  void (*copy_bytes)(std::byte* to, int64_t to_pitch, const std::byte* from, int64_t from_pitch, int64_t rows,
                     int64_t count, uint8_t flipped);
  /// Converts bytes or Int32.
  void (*read_integers)(float* to, int64_t to_pitch, DType dtype, const void* from, int64_t from_pitch, int64_t rows,
                        int64_t count);
  /// Of floats that are bytes of this type already.
  void (*write_bytes)(DType dtype, void* to, const float* from, int64_t count);
  /// These two take an Int32 as its bits, and bytes and halves as floats. They give null where there is no vector form.
  VectorFunction (*cast_for)(DType from, DType to);
  VectorFunction (*integer_function_for)(Op op);
};

/// These lack their `dots`, which instruction_set.cpp adds.
extern const Kernels kBaselineKernels, kAvx2Kernels, kAvx512Kernels;

}  // namespace eaves::cpu
