// Movement that strides can express, found from a node's index expressions.
#pragma once

#include "plan/plan.h"

namespace eaves::builder {

bool is_empty(const Value& value);

/// The result of a View primitive, as a view of its operand's buffer.
std::optional<View> view_of_result(const Node& node, const View& operand);

/// Where an operand lands in the result of a primitive that has a `destination`.
std::optional<View> view_of_operand(const Node& node, size_t operand, const View& result);

/// The order in which a view's axes lie, without its padding.
Layout layout_of(const View& view, const Bindings& sizes);

/// Whether a size's range is close enough to allocate by. That of a size times a scale which depends on it is not.
bool has_tight_range(const Expr& size);

/// The largest value that a size takes within the ranges of its symbols. If its own range is not tight, and they have
/// too many values to try, it is only the largest of a sample.
int64_t largest(const Expr& size);

}  // namespace eaves::builder
