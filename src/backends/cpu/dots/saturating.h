// An exact product of bytes on AVX2, and on AVX-512 without VNNI.
//
// Their fastest instruction, vpmaddubsw, adds each two products in 16 bits, and saturates. That cannot happen unless
// the two bytes of A add up to more than 256, which few activations do. So the product goes ahead, and then what was
// lost is added for just those words. Where they are many, widening both operands is faster.
#pragma once

#include "backends/cpu/dots/widened.h"

namespace eaves::cpu::EAVES_DOTS {

inline constexpr int kLargestSafePair = 256;

EAVES_INLINE Shorts saturated_pairs(Words a, Words b) {
  Shorts pairs;
  asm("vpmaddubsw %2, %1, %0" : "=v"(pairs) : "v"(a), "v"(b));
  return pairs;
}

EAVES_INLINE void add_saturated_products(Words a, Words b, Words& sum) {
  Words pairs;
  asm("vpmaddubsw %3, %2, %1; vpmaddwd %4, %1, %1; vpaddd %1, %0, %0"
      : "+v"(sum), "=&v"(pairs)
      : "v"(a), "v"(b), "v"(in_all_lanes(0x00010001)));
}

/// A bit for each word that may saturate.
EAVES_INLINE uint32_t risky_among(Words a) {
  const auto is_large = bits_as<Words>(saturated_pairs(a, in_all_lanes(0x01010101)) > kLargestSafePair);
  uint32_t bits;
#if defined(__AVX512BW__)
  uint16_t mask;
  asm("vptestmd %1, %1, %0" : "=k"(mask) : "v"(is_large));
  bits = mask;
#else
  asm("vmovmskps %1, %0" : "=r"(bits) : "x"(is_large | is_large << 16));
#endif
  return bits;
}

/// Calls `action(first word, risky_among() the words from there on)` along a row.
template <class Action>
EAVES_INLINE void scan(const std::byte* row, int64_t depth, const Action& action) {
  int64_t at = 0;
  for (; at + kLanes <= depth; at += kLanes) action(at, risky_among(load<Words>(row + at * kWordBytes)));
  if (at == depth) return;
  if (at > 0) return action(at, risky_among(load<Words>(row + (depth - kLanes) * kWordBytes)) >> (at + kLanes - depth));
  Words all{};
  for (; at < depth; ++at) all[at] = load<uint32_t>(row + at * kWordBytes);
  action(0, risky_among(all));
}

/// Judges by a few rows.
inline bool is_often_risky(const WordProduct& product) {
  constexpr int64_t kRowStep = 13;
  constexpr int64_t kWordsForEachRepair = 8;
  int64_t balance = 0;
  for (int64_t row = product.rows / 2 % kRowStep; row < product.rows; row += kRowStep) {
    balance -= product.depth;
    scan(product.a[row], product.depth,
         [&](int64_t, uint32_t risky) { balance += kWordsForEachRepair * __builtin_popcount(risky); });
  }
  return balance > 0;
}

/// Adds what saturation took from one word's products. That fits 16 bits, so their wrapping around does no harm.
inline void repair(const WordProduct& product, int64_t row, int64_t word) {
  using Halves = uint16_t __attribute__((vector_size(sizeof(Words))));
  const Words a = in_all_lanes(load<uint32_t>(product.a[row] + word * kWordBytes));
  const Words even = a & 0x00ff00ffU;
  const Words odd = a & 0xff00ff00U;
  Word* const sums = product.sums + row * product.pitch;
  const Word* weights = weights_at(product, word, 0);
  const int64_t columns = product.columns;
  const int64_t panel_pitch = product.depth * kPanel;
  for (int64_t first = 0; first < columns; first += kPanel, weights += panel_pitch) {
    EAVES_UNROLLED for (int64_t column = 0; column < kPanel; column += kLanes) {
      if (first + column >= columns) break;
      const auto times_b = [b = load<Words>(weights + column)](Words part) {
        return bits_as<Halves>(saturated_pairs(part, b));
      };
      auto sum = load<Words>(sums + first + column);
      add_short_products(bits_as<Words>(times_b(even) + times_b(odd) - times_b(a)), in_all_lanes(0x00010001), sum);
      store(sum, sums + first + column);
    }
  }
}

inline void multiply_and_repair(const WordProduct& product) {
  if (is_often_risky(product)) return multiply_widened(product);
  multiply<add_saturated_products>(product);
  for (int64_t row = 0; row < product.rows; ++row)
    scan(product.a[row], product.depth, [&](int64_t first, uint32_t risky) {
      for (; risky != 0; risky &= risky - 1) [[unlikely]]
        repair(product, row, first + __builtin_ctz(risky));
    });
}

}  // namespace eaves::cpu::EAVES_DOTS
