// A product of bytes without an instruction for it: blocks of both operands are widened to 16 bits.
#pragma once

#include "backends/cpu/dots/product.h"

namespace eaves::cpu::EAVES_DOTS {

/// A block's even bytes make the first half of its widened depth, and its odd bytes the second.
inline void widen_row(const std::byte* from, int64_t depth, Word* to) {
  const auto widen = [&](auto words, int64_t at) {
    store(words & 0x00ff00ffU, to + at);
    store(words >> 8 & 0x00ff00ffU, to + depth + at);
  };
  int64_t at = 0;
  for (; at + kLanes <= depth; at += kLanes) widen(load<Words>(from + at * kWordBytes), at);
  for (; at < depth; ++at) widen(load<uint32_t>(from + at * kWordBytes), at);
}

inline void widen_panel(const Word* from, int64_t depth, Word* to) {
  for (int64_t at = 0; at < depth * kPanel; at += kLanes) {
    const auto words = load<Words>(from + at);
    store(bits_as<Shorts>(words << 8) >> 8, to + at);
    store(bits_as<Shorts>(words) >> 8, to + depth * kPanel + at);
  }
}

inline void multiply_widened(const WordProduct& product) {
  constexpr int64_t kMostRows = 60;
  constexpr int64_t kMostWords = least(kDepthBlock / 2, 64);
  alignas(64) Word a[kMostRows][2 * kMostWords + 16];
  alignas(64) Word b[2 * kMostWords * kPanel];
  const std::byte* starts[kMostRows];
  for (int64_t row = 0; row < kMostRows; ++row) starts[row] = reinterpret_cast<const std::byte*>(a[row]);

  for_each_block(product.rows, kMostRows, [&](int64_t first_row, int64_t rows) {
    WordProduct part = product;
    part.sums += first_row * product.pitch;
    for_each_block(product.depth, kMostWords, [&](int64_t first, int64_t depth) {
      for (int64_t row = 0; row < rows; ++row)
        widen_row(product.a[first_row + row] + first * kWordBytes, depth, a[row]);
      for (int64_t column = 0; column < product.columns; column += kPanel) {
        Strip strip = strip_of(part, first, depth, column);
        widen_panel(strip.b, depth, b);
        strip.a = starts;
        strip.a_offset = 0;
        strip.b = b;
        strip.depth = 2 * depth;
        multiply_strip<add_short_products>(strip, rows, depth * kPanel);
      }
    });
  });
}

}  // namespace eaves::cpu::EAVES_DOTS
