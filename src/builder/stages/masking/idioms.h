// The ways in which exporters spell lists of indices.
#pragma once

#include "ir/graph.h"

namespace eaves::builder {

/// Whether an elementwise node only converts its operand to a type of indices.
bool is_cast(const Node& node);

/// The value before any reshapes and casts between types of indices.
const Value* origin_of(const Value* value);

/// Whether a generator gives 0, 1, 2 and so on.
bool is_iota(const Node& generator);

/// Whether it is a reshape, or a transpose that moves only axes of size 1.
bool keeps_order(const Node& node);

/// The operand of a concatenation that a slice takes out again. Null for any other slice.
const Value* part_taken_by(const Node& slice);

/// A sort's positions before they were narrowed, which would take a launch of its own.
Value* uncast(Value* indices);

/// Whether `count` is how many of a suppression's results are boxes.
bool counts_boxes(const Value* count, const Value* kept);

}  // namespace eaves::builder
