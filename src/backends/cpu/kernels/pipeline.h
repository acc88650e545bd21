// An epilogue whose stages each work on the result of the last, or on one kept from earlier. A tile stays in registers
// through all of them, and is large enough to pay for choosing each stage's code.
#pragma once

#include "backends/cpu/kernels/narrow.h"

HWY_BEFORE_NAMESPACE();
namespace eaves::cpu::HWY_NAMESPACE {

template <class D, int kRows, int kVectors>
class PipedTile {
 public:
  using V = hn::Vec<D>;

  /// Room for the kept tiles, and last for a function's operand. Were it a member, no tile would stay in registers.
  using Shelf = float[kMostKept + 1][kRows * kVectors * kLanes];

  /// At a row and column of the whole result.
  HWY_INLINE PipedTile(int64_t row, int64_t column) : row_(row), column_(column) {}

  template <class T>
  HWY_INLINE void load(const void* matrix, int64_t first, int64_t pitch) {
    const T* row = static_cast<const T*>(matrix) + first;
    EAVES_UNROLLED for (int r = 0; r < kRows; ++r, step_pointer(row, pitch)) {
      EAVES_UNROLLED for (int v = 0; v < kVectors; ++v) values_[r][v] = load_as_floats(D(), row + v * kLanes);
    }
  }

  HWY_INLINE void load_with_offsets(const int32_t* row, int64_t pitch, const int32_t* offsets) {
    const hn::RebindToSigned<D> integer;
    EAVES_UNROLLED for (int r = 0; r < kRows; ++r, step_pointer(row, pitch)) {
      EAVES_UNROLLED for (int v = 0; v < kVectors; ++v) values_[r][v] = hn::ConvertTo(
          D(), hn::Add(hn::LoadU(integer, row + v * kLanes), hn::LoadU(integer, offsets + column_ + v * kLanes)));
    }
  }

  HWY_INLINE void pass(const Stage& stage, Shelf& shelf) {
    float* const kept = shelf[stage.kept];
    switch (stage.kind) {
      case Stage::Kind::Add: return by_column(stage, [](V a, V b) { return hn::Add(a, b); });
      case Stage::Kind::Multiply: return by_column(stage, [](V a, V b) { return hn::Mul(a, b); });
      case Stage::Kind::Divide: return by_column(stage, [](V a, V b) { return hn::Div(a, b); });
      case Stage::Kind::AtLeast: return by_column(stage, [](V a, V b) { return greater_or_second(b, a); });
      case Stage::Kind::AtMost: return by_column(stage, [](V a, V b) { return less_or_second(b, a); });
      case Stage::Kind::MultiplyNegatives:
        return by_column(stage, [](V a, V b) { return hn::IfThenElse(hn::Lt(a, hn::Zero(D())), hn::Mul(a, b), a); });
      case Stage::Kind::Apply: return apply(stage.function, shelf[kMostKept]);
      case Stage::Kind::Round: return each([](V& value, int, int) { value = hn::Round(value); });
      case Stage::Kind::ZeroNan:
        return each([](V& value, int, int) { value = hn::IfThenElseZero(hn::Eq(value, value), value); });
      case Stage::Kind::LookUp: return replace_by_entries(stage);
      case Stage::Kind::AddUInt8s: return add_matrix<uint8_t>(stage);
      case Stage::Kind::AddInt8s: return add_matrix<int8_t>(stage);
      case Stage::Kind::AddFloats: return add_matrix<float>(stage);
      case Stage::Kind::MultiplyByFloats: return by_element<float>(stage, [](V a, V b) { return hn::Mul(a, b); });
      case Stage::Kind::Keep: return keep(kept);
      case Stage::Kind::Recall: return load<float>(kept, 0, kColumns);
      case Stage::Kind::AddKept: return by_kept(kept, [](V a, V b) { return hn::Add(a, b); });
      case Stage::Kind::MultiplyByKept: return by_kept(kept, [](V a, V b) { return hn::Mul(a, b); });
    }
    __builtin_unreachable();
  }

  template <class T>
  HWY_INLINE void store(const Pipeline& pipeline) {
    const int64_t pitch = pipeline.pitch;
    T* row = static_cast<T*>(pipeline.out) + row_ * pitch + column_;
    [[maybe_unused]] T bytes[kRows * kColumns];
    if constexpr (!hwy::IsFloat<T>()) pack(pipeline.zero, bytes);
    EAVES_UNROLLED for (int r = 0; r < kRows; ++r, step_pointer(row, pitch)) {
      fetch_beside<true>(row);
      if constexpr (hwy::IsFloat<T>()) {
        EAVES_UNROLLED for (int v = 0; v < kVectors; ++v) hn::StoreU(values_[r][v], D(), row + v * kLanes);
      } else {
        const hn::CappedTag<T, kColumns> d;
        constexpr int kAtOnce = hn::MaxLanes(d);
        EAVES_UNROLLED for (int i = 0; i < kColumns; i += kAtOnce)
            hn::StoreU(hn::LoadU(d, bytes + r * kColumns + i), d, row + i);
      }
    }
  }

 private:
  static constexpr int kWidth = hn::MaxLanes(D());
  static constexpr int kColumns = kVectors * kWidth;
  static_assert(kWidth == kLanes || kVectors == 1);

  /// Four vectors are packed at once, even from several rows.
  template <class T>
  HWY_INLINE void pack(int32_t zero, T* bytes) const {
    constexpr int kAtOnce = kWidth == kLanes && kRows * kVectors % 4 == 0 ? 4 : 1;
    const hn::RebindToSigned<D> integer;
    EAVES_UNROLLED for (int first = 0; first < kRows * kVectors; first += kAtOnce) {
      hn::Vec<decltype(integer)> integers[kAtOnce];
      EAVES_UNROLLED for (int i = 0; i < kAtOnce; ++i) integers[i] =
          hn::Add(nearest_integers(values_[(first + i) / kVectors][(first + i) % kVectors]), hn::Set(integer, zero));
      store_as_bytes(integers, bytes + first * kWidth);
    }
  }

  HWY_INLINE void replace_by_entries(const Stage& stage) {
    uint8_t bytes[kRows * kColumns];
    pack(static_cast<int32_t>(stage.shift), bytes);
    look_up(static_cast<const uint8_t*>(stage.data), bytes, sizeof(bytes));
    load<uint8_t>(bytes, 0, kColumns);
  }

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

  template <class T, class Function>
  HWY_INLINE void by_element(const Stage& stage, const Function& function) {
    const T* row = static_cast<const T*>(stage.data) + row_ * stage.pitch + column_;
    EAVES_UNROLLED for (int r = 0; r < kRows; ++r, step_pointer(row, stage.pitch)) {
      fetch_beside<false>(row);
      EAVES_UNROLLED for (int v = 0; v < kVectors; ++v) values_[r][v] =
          function(values_[r][v], load_as_floats(D(), row + v * kLanes));
    }
  }

  template <class T>
  HWY_INLINE void add_matrix(const Stage& stage) {
    const V scale = hn::Set(D(), stage.scalar);
    const V shift = hn::Set(D(), stage.shift);
    if (stage.shift == 0) return by_element<T>(stage, [&](V a, V b) { return hn::Add(a, hn::Mul(b, scale)); });
    by_element<T>(stage, [&](V a, V b) { return hn::Add(a, hn::Mul(hn::Add(b, shift), scale)); });
  }

  HWY_INLINE void keep(float* kept) {
    each([&](V& value, int r, int v) { hn::StoreU(value, D(), kept + r * kColumns + v * kLanes); });
  }

  template <class Function>
  HWY_INLINE void by_kept(const float* kept, const Function& function) {
    each([&](V& value, int r, int v) { value = function(value, hn::LoadU(D(), kept + r * kColumns + v * kLanes)); });
  }

  /// A function such as erf needs the registers for itself.
  HWY_INLINE void apply(VectorFunction function, float* room) {
    constexpr int kCount = kRows * kColumns;
    if constexpr (kCount % kLanes != 0) hn::StoreU(all(1), kFull, room + kCount / kLanes * kLanes);
    keep(room);
    function(room, nullptr, nullptr, room, kCount);
    load<float>(room, 0, kColumns);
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

/// The vectors of a tile, which leave some registers for operands.
inline constexpr int kPipedVectors = HWY_TARGET == HWY_AVX2 ? 12 : 16;

/// All rows of some of the part's columns. The last tile may overlap the one before it.
template <class D, int kVectors, int kRows = HWY_MIN(kPipedVectors / kVectors, 8)>
HWY_NOINLINE void pipe_columns(const Pipeline& __restrict pipeline, const Sums& __restrict sums, int64_t column) {
  if constexpr (kRows > 1)
    if (sums.part.rows < kRows) return pipe_columns<D, kVectors, 1>(pipeline, sums, column);
  HWY_ALIGN typename PipedTile<D, kRows, kVectors>::Shelf shelf;
  for (int64_t start = 0; start < sums.part.rows; start += kRows) {
    const int64_t row = HWY_MIN(start, sums.part.rows - kRows);
    PipedTile<D, kRows, kVectors> tile(sums.part.first_row + row, sums.part.first_column + column);
    const int64_t first = row * sums.pitch + column;
    if (pipeline.offsets != nullptr)
      tile.load_with_offsets(static_cast<const int32_t*>(sums.data) + first, sums.pitch, pipeline.offsets);
    else if (pipeline.from == DType::Int32)
      tile.template load<int32_t>(sums.data, first, sums.pitch);
    else if (pipeline.from == DType::Float32)
      tile.template load<float>(sums.data, first, sums.pitch);
    else if (pipeline.from == DType::UInt8)
      tile.template load<uint8_t>(sums.data, first, sums.pitch);
    else
      tile.template load<int8_t>(sums.data, first, sums.pitch);
    for (const Stage* stage = pipeline.stages; stage != pipeline.stages + pipeline.count; ++stage)
      tile.pass(*stage, shelf);
    if (pipeline.dtype == DType::UInt8)
      tile.template store<uint8_t>(pipeline);
    else if (pipeline.dtype == DType::Int8)
      tile.template store<int8_t>(pipeline);
    else
      tile.template store<float>(pipeline);
  }
}

/// By the widest tiles that fit. The last may overlap the one before it.
inline void pipe(const Pipeline& pipeline, const Sums& sums) {
  const int64_t columns = sums.part.columns;
  int64_t column = 0;
  const auto take = [&](int64_t width, const auto& action) {
    for (; width <= columns && columns - column > HWY_MAX(width - kLanes, 0); column += width)
      action(pipeline, sums, HWY_MIN(column, columns - width));
  };
  if constexpr (kLanes > 1) {
    if (sums.part.rows < kPipedVectors / 4) take(8 * kLanes, pipe_columns<Full, 8, 1>);
    take(4 * kLanes, pipe_columns<Full, 4>);
    take(2 * kLanes, pipe_columns<Full, 2>);
    take(kLanes, pipe_columns<Full, 1>);
  }
  if constexpr (kLanes > 4) take(4, pipe_columns<hn::CappedTag<float, 4>, 1>);
  take(1, pipe_columns<Single, 1>);
}

}  // namespace eaves::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
