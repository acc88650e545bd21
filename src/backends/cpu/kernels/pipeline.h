// An epilogue whose stages each work on the result of the last. A tile stays in registers through all of them, and is
// large enough to pay for choosing each stage's code.
#pragma once

#include "backends/cpu/kernels/narrow.h"

HWY_BEFORE_NAMESPACE();
namespace eaves::cpu::HWY_NAMESPACE {

template <class D, int kRows, int kVectors>
class PipedTile {
 public:
  using V = hn::Vec<D>;

  /// At a row and column of the whole result.
  HWY_INLINE PipedTile(int64_t row, int64_t column) : row_(row), column_(column) {}

  template <class T>
  HWY_INLINE void load(const T* sums, int64_t pitch) {
    each([&](V& value, int r, int v) { value = load_as_floats(D(), sums + r * pitch + v * kLanes); });
  }

  HWY_INLINE void pass(const Stage& stage) {
    switch (stage.kind) {
      case Stage::Kind::Add: return by_column(stage, [](V a, V b) { return hn::Add(a, b); });
      case Stage::Kind::Multiply: return by_column(stage, [](V a, V b) { return hn::Mul(a, b); });
      case Stage::Kind::Divide: return by_column(stage, [](V a, V b) { return hn::Div(a, b); });
      case Stage::Kind::AtLeast: return by_column(stage, [](V a, V b) { return greater_or_second(b, a); });
      case Stage::Kind::AtMost: return by_column(stage, [](V a, V b) { return less_or_second(b, a); });
      case Stage::Kind::Round: return each([](V& value, int, int) { value = hn::Round(value); });
      case Stage::Kind::ZeroNan:
        return each([](V& value, int, int) { value = hn::IfThenElseZero(hn::Eq(value, value), value); });
      case Stage::Kind::AddUInt8s: return add_matrix<uint8_t>(stage);
      case Stage::Kind::AddInt8s: return add_matrix<int8_t>(stage);
      case Stage::Kind::AddFloats: return add_matrix<float>(stage);
    }
    __builtin_unreachable();
  }

  template <class T>
  HWY_INLINE void store(const Pipeline& pipeline) {
    const int64_t pitch = pipeline.pitch;
    const hn::RebindToSigned<D> integer;
    const auto zero = hn::Set(integer, pipeline.zero);
    T* row = static_cast<T*>(pipeline.out) + row_ * pitch + column_;
    EAVES_UNROLLED for (int r = 0; r < kRows; ++r, step_pointer(row, pitch)) {
      fetch_beside<true>(row);
      if constexpr (hwy::IsFloat<T>()) {
        EAVES_UNROLLED for (int v = 0; v < kVectors; ++v) hn::StoreU(values_[r][v], D(), row + v * kLanes);
      } else {
        hn::Vec<decltype(integer)> integers[kVectors];
        EAVES_UNROLLED for (int v = 0; v < kVectors; ++v) integers[v] = hn::Add(nearest_integers(values_[r][v]), zero);
        store_as_bytes(integers, row);
      }
    }
  }

 private:
  template <class Action>
  HWY_INLINE void each(const Action& action) {
    EAVES_UNROLLED for (int r = 0; r < kRows; ++r) {
      EAVES_UNROLLED for (int v = 0; v < kVectors; ++v) action(values_[r][v], r, v);
    }
  }

  template <class Function>
  HWY_INLINE void by_column(const Stage& stage, const Function& function) {
    const auto* const operands = static_cast<const float*>(stage.data);
    if (operands == nullptr)
      return each([&, scalar = hn::Set(D(), stage.scalar)](V& value, int, int) { value = function(value, scalar); });
    each([&](V& value, int, int v) { value = function(value, hn::LoadU(D(), operands + column_ + v * kLanes)); });
  }

  template <class T>
  HWY_INLINE void add_matrix(const Stage& stage) {
    const auto add = [&](const auto& term_of) __attribute__((always_inline)) {
      const T* row = static_cast<const T*>(stage.data) + row_ * stage.pitch + column_;
      EAVES_UNROLLED for (int r = 0; r < kRows; ++r, step_pointer(row, stage.pitch)) {
        fetch_beside<false>(row);
        EAVES_UNROLLED for (int v = 0; v < kVectors; ++v) values_[r][v] =
            hn::Add(values_[r][v], term_of(load_as_floats(D(), row + v * kLanes)));
      }
    };
    const V scale = hn::Set(D(), stage.scalar);
    if (stage.shift == 0) return add([&](V stored) { return hn::Mul(stored, scale); });
    add([&, shift = hn::Set(D(), stage.shift)](V stored) { return hn::Mul(hn::Add(stored, shift), scale); });
  }

  /// The same rows' next columns are due after their product, which is time enough for them to arrive.
  template <bool kForWriting, class T>
  HWY_INLINE static void fetch_beside(const T* row) {
    constexpr int kLineElements = kLineFloats * sizeof(float) / sizeof(T);
    EAVES_UNROLLED for (int i = 0; i < kVectors * kLanes; i += kLineElements)
        __builtin_prefetch(row + kPipedColumns + i, kForWriting, 2);
  }

  V values_[kRows][kVectors];
  int64_t row_, column_;
};

/// All rows of some of the part's columns. The last tile may overlap the one before it.
template <class D, int kVectors, int kRows = (HWY_TARGET == HWY_AVX2 ? 3 : 4)>
HWY_NOINLINE void pipe_columns(const Pipeline& __restrict pipeline, const Sums& __restrict sums, int64_t column) {
  if constexpr (kRows > 1)
    if (sums.part.rows < kRows) return pipe_columns<D, kVectors, 1>(pipeline, sums, column);
  for (int64_t start = 0; start < sums.part.rows; start += kRows) {
    const int64_t row = HWY_MIN(start, sums.part.rows - kRows);
    PipedTile<D, kRows, kVectors> tile(sums.part.first_row + row, sums.part.first_column + column);
    const float* const first = sums.data + row * sums.pitch + column;
    if (pipeline.takes_integers)
      tile.load(reinterpret_cast<const int32_t*>(first), sums.pitch);
    else
      tile.load(first, sums.pitch);
    for (const Stage* stage = pipeline.stages; stage != pipeline.stages + pipeline.count; ++stage) tile.pass(*stage);
    if (pipeline.dtype == DType::UInt8)
      tile.template store<uint8_t>(pipeline);
    else if (pipeline.dtype == DType::Int8)
      tile.template store<int8_t>(pipeline);
    else
      tile.template store<float>(pipeline);
  }
}

inline void pipe(const Pipeline& pipeline, const Sums& sums) {
  constexpr int kVectors = 4;
  const int64_t columns = sums.part.columns;
  int64_t column = 0;
  for (; column + kVectors * kLanes <= columns; column += kVectors * kLanes)
    pipe_columns<Full, kVectors>(pipeline, sums, column);
  if (columns < kLanes)
    for (; column < columns; ++column) pipe_columns<Single, 1, 1>(pipeline, sums, column);
  for (; column < columns; column += kLanes) pipe_columns<Full, 1>(pipeline, sums, HWY_MIN(column, columns - kLanes));
}

}  // namespace eaves::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
