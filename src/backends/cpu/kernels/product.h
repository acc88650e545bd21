// The matrix product. A is read where it lies, an element at a time, and multiplies a panel of B that stays in the
// cache while all rows pass. Meanwhile the next panel is fetched, since weights mostly come from memory.
#pragma once

#include "backends/cpu/kernels/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace eaves::cpu::HWY_NAMESPACE {

/// As many as leave registers for a row of the panel: AVX2 has 16 of them, and AVX-512 and NEON 32.
inline constexpr int kPanelVectors = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_SSE4 ? 2 : 4;
inline constexpr int64_t kPanel = kPanelVectors * kLanes;
inline constexpr int64_t kDepthBlock = 512;
/// The steps along the depth in a turn of the innermost loop, and the lines that it fetches: two tiles can fetch a
/// strip.
inline constexpr int kSteps = 4;
inline constexpr int kFetches = HWY_MAX(kSteps * kPanel / kLineFloats / 2, 1);
/// Whether a part of a vector is loaded and stored as cheaply as a whole one.
inline constexpr bool kHasMasks = HWY_TARGET <= HWY_AVX3;

/// Rows of A against a part of one panel. The pointers move on with each tile.
struct Strip {
  Matrix a;
  const float* b;
  int64_t depth, columns;
  Target out;
  Matrix start;
  const float* ahead;
  int64_t fetch_step;  ///< How far `ahead` moves in a turn. Fetches that come in bursts would hold up the loads.
};

/// The sums that stay in registers.
template <int kRows, int kVectors>
class Tile {
 public:
  HWY_INLINE explicit Tile(const Strip& strip)
      : last_(hn::FirstN(kFull, strip.columns - (kVectors - 1) * kLanes)),
        spills_(!kHasMasks && strip.columns != kVectors * kLanes) {
    EAVES_UNROLLED for (int v = 0; v < kVectors; ++v) {
      const Vector bias = strip.out.bias != nullptr && !spills_ ? load(strip.out.bias, v) : hn::Zero(kFull);
      EAVES_UNROLLED for (int r = 0; r < kRows; ++r) sums_[r][v] = bias;
    }
    if (strip.start.data != nullptr) add(strip.start);

    // What the tile ends with has the time of its loop to arrive.
    for_each_line(strip.out.data, strip.out.pitch, [](const float* line) { __builtin_prefetch(line, 1); });
    if (strip.out.residual != nullptr)
      for_each_line(strip.out.residual, strip.out.residual_pitch, [](const float* line) { __builtin_prefetch(line); });
  }

  HWY_INLINE void multiply(Strip& strip) {
    // An address can add the pitch once or twice, so three rows share a pointer.
    constexpr int kPointers = (kRows + 2) / 3;
    const int64_t pitch = strip.a.pitch;
    const float* a[kPointers];
    EAVES_UNROLLED for (int i = 0; i < kPointers; ++i) a[i] = strip.a.data + 3 * i * pitch;
    const float* b = strip.b;

    const auto take = [&](int steps) __attribute__((always_inline)) {
      EAVES_UNROLLED for (int k = 0; k < steps; ++k) {
        Vector weights[kVectors];
        EAVES_UNROLLED for (int v = 0; v < kVectors; ++v) weights[v] = hn::LoadU(kFull, b + k * kPanel + v * kLanes);
        EAVES_UNROLLED for (int r = 0; r < kRows; ++r) {
          const Vector factor = hn::Set(kFull, a[r / 3][r % 3 * pitch + k]);
          EAVES_UNROLLED for (int v = 0; v < kVectors; ++v) accumulate(factor, weights[v], sums_[r][v]);
        }
      }
      b += steps * kPanel;
      EAVES_UNROLLED for (int i = 0; i < kPointers; ++i) step_pointer(a[i], steps);
    };

    const float* ahead = strip.ahead;
    const int64_t fetch_step = strip.fetch_step;
    for (const float* const end = b + (strip.depth & -kSteps) * kPanel; b != end; ahead += fetch_step) {
      EAVES_UNROLLED for (int line = 0; line < kFetches; ++line) __builtin_prefetch(ahead + line * kLineFloats, 0, 2);
      take(kSteps);
    }
    for (int64_t left = strip.depth & (kSteps - 1); left > 0; --left) take(1);
    strip.ahead = ahead;
  }

  HWY_INLINE void finish(const Strip& strip) {
    const Target& out = strip.out;
    if (spills_) {
      float spilled[kRows][kVectors * kLanes];
      each([&](Vector& sum, int r, int v) { hn::StoreU(sum, kFull, spilled[r] + v * kLanes); });
      for (int r = 0; r < kRows; ++r) finish_run(spilled[r], strip.columns, out, r, 0);
      return;
    }
    if (out.residual != nullptr) add({out.residual, out.residual_pitch});
    if (out.low != -kInfinity) each([low = all(out.low)](Vector& sum, int, int) { sum = greater_or_second(low, sum); });
    if (out.high != kInfinity) each([high = all(out.high)](Vector& sum, int, int) { sum = less_or_second(high, sum); });
    float* row = out.data;
    const int64_t pitch = out.pitch;
    EAVES_UNROLLED for (int r = 0; r < kRows; ++r, step_pointer(row, pitch)) {
      EAVES_UNROLLED for (int v = 0; v < kVectors; ++v) store(sums_[r][v], row, v);
    }
  }

 private:
  template <class Action>
  HWY_INLINE void each(const Action& action) {
    EAVES_UNROLLED for (int r = 0; r < kRows; ++r) {
      EAVES_UNROLLED for (int v = 0; v < kVectors; ++v) action(sums_[r][v], r, v);
    }
  }

  template <class Action>
  HWY_INLINE static void for_each_line(const float* row, int64_t pitch, const Action& action) {
    EAVES_UNROLLED for (int r = 0; r < kRows; ++r, step_pointer(row, pitch)) {
      EAVES_UNROLLED for (int column = 0; column < kVectors * kLanes; column += kLineFloats) action(row + column);
    }
  }

  HWY_INLINE void add(Matrix terms) {
    EAVES_UNROLLED for (int r = 0; r < kRows; ++r, step_pointer(terms.data, terms.pitch)) {
      EAVES_UNROLLED for (int v = 0; v < kVectors; ++v) sums_[r][v] = hn::Add(sums_[r][v], load(terms.data, v));
    }
  }

  HWY_INLINE Vector load(const float* row, int v) const {
    if (kHasMasks && v == kVectors - 1) return hn::MaskedLoad(last_, kFull, row + v * kLanes);
    return hn::LoadU(kFull, row + v * kLanes);
  }

  HWY_INLINE void store(Vector sum, float* row, int v) const {
    if (kHasMasks && v == kVectors - 1) return hn::BlendedStore(sum, last_, kFull, row + v * kLanes);
    hn::StoreU(sum, kFull, row + v * kLanes);
  }

  Vector sums_[kRows][kVectors];
  hn::Mask<Full> last_;  ///< The columns of the last vector.
  bool spills_;
};

/// Computes `tiles` tiles of `height` rows each, by the smallest kernel that holds one.
template <int kRows = kTileRows, int kVectors = kPanelVectors>
HWY_NOINLINE void multiply_tiles(Strip& __restrict strip, int64_t height, int64_t tiles) {
  if constexpr (kRows > 1)
    if (height < kRows) return multiply_tiles<kRows - 1, kVectors>(strip, height, tiles);
  if constexpr (kVectors > 1)
    if (strip.columns <= (kVectors - 1) * kLanes) return multiply_tiles<kRows, kVectors - 1>(strip, height, tiles);
  for (; tiles > 0; --tiles) {
    Tile<kRows, kVectors> tile(strip);
    tile.multiply(strip);
    tile.finish(strip);
    strip.a.data += kRows * strip.a.pitch;
    strip.out.data += kRows * strip.out.pitch;
    if (strip.out.residual != nullptr) strip.out.residual += kRows * strip.out.residual_pitch;
    if (strip.start.data != nullptr) strip.start.data += kRows * strip.start.pitch;
  }
}

/// The part of a product from `first` on along the depth, and from `column` on.
HWY_INLINE Strip strip_of(const Product& product, int64_t first, int64_t depth, int64_t column) {
  Strip strip{{product.a.data + first, product.a.pitch},
              product.b.data + column / kPanel * product.b.pitch + first * kPanel,
              depth,
              HWY_MIN(kPanel, product.columns - column),
              {product.out.data + column, product.out.pitch}};
  Target& out = strip.out;
  if (first > 0) {
    out.residual = out.data;
    out.residual_pitch = out.pitch;
  } else {
    if (product.out.bias != nullptr) out.bias = product.out.bias + column;
    if (product.out.residual != nullptr) out.residual = product.out.residual + column;
    out.residual_pitch = product.out.residual_pitch;
    if (product.start.data != nullptr) strip.start = {product.start.data + column, product.start.pitch};
  }
  if (first + depth == product.depth) {
    out.low = product.out.low;
    out.high = product.out.high;
  }
  return strip;
}

/// The order of each sum depends on the depth alone, so any division of the rows and panels gives the same bits.
inline void multiply(const Product& product) {
  const auto& [a, b, rows, columns, depth, out, start, next] = product;
  // A low tile waits for its few sums, so the rows are shared out evenly.
  const int64_t tiles = (rows + kTileRows - 1) / kTileRows;
  const int64_t height = rows / tiles;
  const int64_t taller = rows % tiles;

  int64_t first = 0;
  do {
    const int64_t block = depth - first < kDepthBlock * 3 / 2 ? depth - first : kDepthBlock;
    const bool is_last = first + block == depth;
    const auto step_for = [&](int64_t count) {
      return HWY_MIN(count / HWY_MAX(tiles * (block / kSteps), 1) + 1, kFetches * kLineFloats);
    };
    const int64_t panel_step = step_for(block * kPanel);
    for (int64_t column = 0; column < columns; column += kPanel) {
      Strip strip = strip_of(product, first, block, column);
      strip.ahead = strip.b + b.pitch;
      strip.fetch_step = panel_step;
      if (column + kPanel >= columns && !is_last) {
        strip.ahead = b.data + (first + block) * kPanel;
      } else if (column + kPanel >= columns && next.data != nullptr) {
        strip.ahead = next.data;
        strip.fetch_step = step_for(next.count);
      } else if (column + kPanel >= columns) {
        strip.ahead -= first * kPanel;
      }
      if (taller > 0) multiply_tiles(strip, height + 1, taller);
      multiply_tiles(strip, height, tiles - taller);
    }
    first += block;
  } while (first < depth);
}

}  // namespace eaves::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
