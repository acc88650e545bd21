// What the primitives share in checking their operands and attributes.
#pragma once

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "ir/graph.h"

namespace eaves::ops {

/// Whether a Bool expression is not known to be false. Inference refuses only what fails this.
inline bool possibly(const Expr& condition) { return condition.constant() != 0; }

/// Whether two sizes are equal, as a Bool.
inline Expr agree(const Expr& a, const Expr& b) { return a == b ? Expr::boolean(true) : equal(a, b); }

void expect_operands(const Node& node, size_t fewest, size_t most);
inline void expect_operands(const Node& node, size_t count) { expect_operands(node, count, count); }

/// The type that all operands must share.
DType common_dtype(const Node& node);

void expect_entries(const Node& node, std::string_view attribute, size_t entries, size_t wanted);

/// The Shape attribute `name`, which must hold integers that read no data, of at most kMaxSize in magnitude.
const Shape& sizes_attribute(const Node& node, std::string_view name);

/// The attribute "axis", which must be one of operand 0.
int64_t checked_axis(const Node& node);

/// Refuses a function that touches memory, or has Arguments other than the given ones.
void expect_function(const Node& node, const Expr& function, std::span<const DType> arguments);

/// The position in `names` of the string attribute `name`.
size_t choice_attribute(const Node& node, std::string_view name, std::span<const std::string_view> names);

/// How an enumeration is stored: as the attribute `name`, holding one of `names`, which are in the enumerators' order.
template <class Enum, size_t Count>
struct EnumAttribute {
  std::string_view name;
  std::array<std::string_view, Count> names;

  Enum read(const Node& node) const { return static_cast<Enum>(choice_attribute(node, name, names)); }
  Attributes::Map::value_type entry(Enum value) const {
    return {std::string(name), std::string(names.at(static_cast<size_t>(value)))};
  }
};

/// The type in which sums of `dtype` accumulate.
inline DType accumulator_of(DType dtype) { return is_float(dtype) && bit_width(dtype) < 32 ? DType::Float32 : dtype; }

}  // namespace eaves::ops
