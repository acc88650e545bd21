// Small codes, packed into words. A group of codes is one number in their radix, and those follow each other bit by
// bit.
#include <bit>

#include "base/elements.h"
#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"

namespace eaves::onnx {
namespace {

struct Grouping {
  int64_t radix;
  int64_t size;
  int64_t bits;   ///< Of a group.
  Value* powers;  ///< Of the radix, one for each code of a group.
};

Value* powers_of(Graph& graph, int64_t base, int64_t count) {
  Dims powers = {1};
  while (std::ssize(powers) < count) powers.push_back(powers.back() * base);
  return graph.add_constant(tensor_of_integers(DType::Int64, {count}, powers));
}

Grouping grouping_of(const Call& call) {
  const bool has_bits = call.has("bits");
  require(has_bits ? !call.has("radix") && !call.has("group_size") : call.has("radix"),
          "it must have either 'bits', or 'radix' and 'group_size'");
  require(!has_bits || (call.integer("bits") >= 1 && call.integer("bits") <= 8), "its 'bits' must be from 1 to 8");
  const int64_t radix = has_bits ? int64_t{1} << call.integer("bits") : call.integer("radix");
  const int64_t size = has_bits ? 1 : call.integer("group_size");
  require(radix >= 2 && radix <= 256 && size > 0, "its 'radix' must be from 2 to 256, and its 'group_size' positive");
  int64_t values = 1;
  for (int64_t i = 0; i < size; ++i)
    require(!__builtin_mul_overflow(values, radix, &values), "a group of {} codes in radix {} exceeds an int64", size,
            radix);
  const int64_t bits = 64 - std::countl_zero(static_cast<uint64_t>(values - 1));
  return {radix, size, bits, powers_of(call.graph(), radix, size)};
}

int64_t word_bits(DType dtype) {
  require(dtype == DType::UInt8 || dtype == DType::UInt32, "its words must be uint8 or uint32, not {}",
          to_string(dtype));
  return bit_width(dtype);
}

/// Reads numbers of `from` bits along an axis as one stream, lowest bit first, and cuts it into `count` of `to` bits.
Value* recut(Graph& graph, Value* numbers, int64_t axis, int64_t from, int64_t to, const Expr& count) {
  Value* powers = powers_of(graph, 2, std::max(from, to));
  const auto weighted_bit = [&](Reader& at, const Index& i, const Index& k) {
    const Expr place = i[axis] * to + k[0];
    const Expr number = cast(DType::Int64, at.padded(numbers, with_axis(i, axis, floor_div(place, from))));
    return floor_mod(floor_div(number, at(powers, {floor_mod(place, from)})), 2) * at(powers, k);
  };
  return ops::indexed_reduce(graph, with_axis(numbers->shape(), axis, count), Op::Add, {to}, weighted_bit);
}

Results lower_pack(const Call& call) {
  Graph& graph = call.graph();
  Value* codes = call.indices("X");
  const int64_t axis = call.axis("axis", codes->rank());
  const Grouping grouping = grouping_of(call);
  const DType dtype = call.dtype("output_type");
  const Expr count = ceil_div(codes->shape()[axis], grouping.size);
  const auto digit = [&](Reader& at, const Index& i, const Index& k) {
    return cast(DType::Int64, at.padded(codes, with_axis(i, axis, i[axis] * grouping.size + k[0]))) *
           at(grouping.powers, k);
  };
  Value* groups = ops::indexed_reduce(graph, with_axis(codes->shape(), axis, count), Op::Add, {grouping.size}, digit);
  const int64_t bits = word_bits(dtype);
  return {
      converted(graph, recut(graph, groups, axis, grouping.bits, bits, ceil_div(count * grouping.bits, bits)), dtype)};
}

Results lower_unpack(const Call& call) {
  const Value* given = call.input("X");
  const int64_t axis = call.axis("axis", given->rank());
  const Grouping grouping = grouping_of(call);
  const int64_t bits = word_bits(given->dtype());
  const Expr length = call.size("count");
  const Expr count = ceil_div(length, grouping.size);
  Value* words = call.shaped("X", with_axis(given->shape(), axis, ceil_div(count * grouping.bits, bits)));
  Value* groups = recut(call.graph(), words, axis, bits, grouping.bits, count);
  return {ops::indexed(call.graph(), with_axis(words->shape(), axis, length), [&](Reader& at, const Index& i) {
    const Expr group = at(groups, with_axis(i, axis, floor_div(i[axis], grouping.size)));
    return cast(DType::UInt8,
                floor_mod(floor_div(group, at(grouping.powers, {floor_mod(i[axis], grouping.size)})), grouping.radix));
  })};
}

}  // namespace

std::vector<Operator> packing_operators() {
  return {
      {"Pack", 29, "X", "axis=-1 bits group_size output_type=2 radix", lower_pack},
      {"Unpack", 29, "X count", "axis=-1 bits group_size radix", lower_unpack},
  };
}

}  // namespace eaves::onnx
