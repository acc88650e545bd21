// Products of narrow numbers. Processors multiply those a word at a time: each lane takes the 32 bits of two operands,
// and adds their two or four products to its sum. Few have the same instructions for that, so these loops are compiled
// apart from the others, once for each extension.
#pragma once

#include <cstddef>
#include <cstdint>

namespace eaves::cpu {

/// Four bytes, two integers of 16 bits, or two bfloat16s. As a sum, an int32 for integers and else a float32.
using Word = int32_t;

struct WordProduct {
  const std::byte* const* a;  ///< The start of each row. Rows may overlap.
  const Word* b;              ///< Panels, each as [depth][Dots::panel], and zero past the last column.
  int64_t rows, columns, depth;
  const Word* start = nullptr;  ///< What each column's sums start from. The default is 0.
  Word* sums;                   ///< This and `start` are padded to whole vectors.
  int64_t pitch;
};

/// Sums of integers are exact, but for wrapping around.
struct Dot {
  void (*multiply)(const WordProduct& product) = nullptr;
  double speed = 0;  ///< About how many of its multiply-adds take as long as one of float32.
};

struct Dots {
  int64_t panel;
  /// B is signed. A is unsigned unless `takes_signed_bytes`.
  Dot bytes;
  bool takes_signed_bytes;
  Dot shorts;

  /// Null without the instructions.
  Dot bfloats;
  /// For rows of a vector at least. `to_pitch` counts bytes.
  void (*round_to_bfloats)(std::byte* to, int64_t to_pitch, const float* from, int64_t from_pitch, int64_t rows,
                           int64_t count);
};

extern const Dots kBaselineDots, kAvx2Dots, kAvxVnniDots, kAvx512Dots, kAvx512VnniDots, kAvx512Bf16Dots, kNeonDotDots,
    kNeonBf16Dots;

}  // namespace eaves::cpu
