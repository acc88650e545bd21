#include "ir/expr_range.h"

#include <algorithm>

#include "base/math.h"
#include "ir/scalar.h"

namespace eaves {
namespace {

__extension__ using Wide = __int128;

constexpr Interval kUnknown;

Interval range_of(DType dtype) {
  if (dtype == DType::Bool) return {0, 1};
  const int bits = bit_width(dtype);
  if (is_float(dtype) || bits == 64) return kUnknown;
  if (is_signed(dtype)) return {-(int64_t{1} << (bits - 1)), (int64_t{1} << (bits - 1)) - 1};
  return {0, (int64_t{1} << bits) - 1};
}

Interval hull(const ExprNode& node, std::initializer_list<Wide> corners) {
  const auto [low, high] = std::minmax(corners);
  if (node.reads_data && (low < kUnknown.min || high > kUnknown.max)) return kUnknown;
  const auto narrowed = [](Wide end) {
    return static_cast<int64_t>(std::clamp<Wide>(end, kUnknown.min, kUnknown.max));
  };
  return {narrowed(low), narrowed(high)};
}

Interval quotient_range(Interval a, Interval b) {
  if (b.min < 0) return kUnknown;
  const int64_t least = std::max<int64_t>(b.min, 1);
  const int64_t most = std::max<int64_t>(b.max, 1);
  const Interval range{floor_div(a.min, a.min < 0 ? least : most), floor_div(a.max, a.max < 0 ? most : least)};
  return b.min == 0 ? Interval{std::min<int64_t>(range.min, 0), std::max<int64_t>(range.max, 0)} : range;
}

Interval binary_range(const ExprNode& node, Interval a, Interval b) {
  switch (node.op) {
    case Op::Add: return hull(node, {Wide{a.min} + b.min, Wide{a.max} + b.max});
    case Op::Sub: return hull(node, {Wide{a.min} - b.max, Wide{a.max} - b.min});
    case Op::Mul:
      return hull(node, {Wide{a.min} * b.min, Wide{a.min} * b.max, Wide{a.max} * b.min, Wide{a.max} * b.max});
    case Op::FloorDiv: return quotient_range(a, b);
    case Op::Mod: return b.min < 0 ? kUnknown : Interval{0, std::max<int64_t>(b.max - 1, 0)};
    case Op::Min: return {std::min(a.min, b.min), std::min(a.max, b.max)};
    case Op::Max: return {std::max(a.min, b.min), std::max(a.max, b.max)};
    default: return kUnknown;
  }
}

Interval unwrapped_range(const ExprNode& node) {
  const auto operand = [&](size_t position) { return node.operands[position]->range; };
  switch (node.op) {
    case Op::Constant: return {node.integer, node.integer};
    case Op::Symbol: return node.range;
    case Op::Require: return operand(1);
    case Op::Select: return {std::min(operand(1).min, operand(2).min), std::max(operand(1).max, operand(2).max)};
    case Op::Cast: return operand(0);
    case Op::Abs: {
      const Interval a = operand(0);
      return hull(node, {0, std::max(-Wide{a.min}, Wide{a.max})});
    }
    default:
      return is_binary(node.op) && !is_comparison(node.op) ? binary_range(node, operand(0), operand(1)) : kUnknown;
  }
}

}  // namespace

Interval derive_range(const ExprNode& node) {
  if (is_float(node.dtype) || node.dtype == DType::UInt64) return kUnknown;
  const Interval limits = range_of(node.dtype);
  const Interval range = unwrapped_range(node);
  return range.within(limits.min, limits.max) ? range : limits;
}

}  // namespace eaves
