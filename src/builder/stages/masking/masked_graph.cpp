#include "builder/stages/masking/masked_graph.h"

#include <algorithm>
#include <utility>

#include "builder/symbols.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/ordering.h"
#include "ops/reduce.h"

namespace eaves::builder {

using ops::Reader;
using ops::with_axis;

const Value* MaskedGraph::scalar_of(const std::string& symbol) const {
  const auto found = counts_.find(symbol);
  return found != counts_.end() ? found->second : nullptr;
}

bool MaskedGraph::is_counted(const Expr& size) const {
  bool found = false;
  visit(size, [&](const Expr& part) { found |= part.op() == Op::Symbol && counts_.contains(part->name); });
  return found;
}

bool MaskedGraph::mentions_counts(const Node& node) const {
  return std::ranges::any_of(symbols_of(node), [&](const std::string& name) { return counts_.contains(name); });
}

std::optional<int> MaskedGraph::counted_axis(const Shape& shape) const {
  int found = -1;
  for (int axis = 0; axis < std::ssize(shape); ++axis)
    if (is_counted(shape[axis]) && std::exchange(found, axis) >= 0) return std::nullopt;
  return found;
}

Twin MaskedGraph::twin_of(const Value* value) {
  if (const Twin* found = twins_.find(value)) return *found;
  return value->constant ? twins_[value] = {graph_.add_constant(*value->constant, value->name)} : Twin();
}

const Rows* MaskedGraph::add_rows(const Expr& count, Value* mask, bool is_prefix) {
  const Rows* rows = &rows_.emplace_back(Rows{count, mask, is_prefix});
  rows_by_count_.emplace(count, rows);
  if (is_prefix) prefixes_.emplace(count, rows);
  return rows;
}

Value* MaskedGraph::iota(const Expr& room, DType dtype) {
  return ops::generate(graph_, {room}, cast(dtype, Expr::argument(0, DType::Int64)));
}

Value* MaskedGraph::total_of(Value* mask) {
  const Node* test = mask->producer;
  Value* ones = test != nullptr && test->is(ops::kElementwise)
                    ? ops::elementwise(graph_, test->inputs, cast(DType::Int64, ops::function_of(*test)))
                    : ops::map(graph_, [](const Expr& flag) { return cast(DType::Int64, flag); }, mask);
  return ops::reshape(graph_, ops::reduce(graph_, ones, ops::Reduction::Sum, {0}), {});
}

Expr MaskedGraph::as_data(Reader& at, const Expr& size, bool& lost) {
  if (!is_counted(size)) return size;
  if (const auto found = rows_by_count_.find(size); found != rows_by_count_.end()) {
    Value*& total = totals_[found->second];
    if (total == nullptr) total = total_of(found->second->mask);
    return at(total, {});
  }
  if (size.op() == Op::Symbol) {
    Value* count = twin_of(counts_.at(size->name)).data;
    lost |= count == nullptr;
    return lost ? 0 : required(in_bounds(at(count, {}), size->range.max + 1), at(count, {}));
  }
  std::vector<Expr> operands;
  for (const Expr& operand : size->operands) operands.push_back(as_data(at, operand, lost));
  return with_operands(*size, operands);
}

const Rows* MaskedGraph::prefix(const Expr& count, int64_t most) {
  if (const auto found = prefixes_.find(count); found != prefixes_.end()) return found->second;
  const int64_t room = std::min(count->range.max, most);
  if (room > kMostRows || room < 1) return nullptr;
  bool lost = false;
  Value* mask = ops::indexed(graph_, {room}, [&](Reader& at, const Index& i) {
    const Expr given = as_data(at, count, lost);
    return less(i[0], room < count->range.max ? required(less_equal(given, room), given) : given);
  });
  return prefixes_[count] = lost ? nullptr : &rows_.emplace_back(Rows{count, mask, true});
}

Twin MaskedGraph::leading(const Twin& twin, int axis, const Expr& count) {
  const Rows* rows = twin.is_dense() ? prefix(count, twin.data->shape()[axis]->range.max) : nullptr;
  if (rows == nullptr) return {};
  return {with_room(twin.data, axis, rows->room()), axis, rows, twin.are_places, twin.into};
}

Twin MaskedGraph::spread(const Twin& twin, const Expr& count) {
  if (twin.rows != nullptr || !twin.is_counted()) return twin;
  const Rows* rows = rows_by_count_.contains(count) ? rows_by_count_.at(count) : prefix(count);
  if (rows == nullptr) return {};
  return {ops::broadcast(graph_, twin.data, with_axis(twin.data->shape(), twin.axis, rows->room())), twin.axis, rows};
}

Value* MaskedGraph::filled(const Twin& twin, const Expr& filler) {
  if (twin.rows == nullptr) return twin.data;
  Value* mask =
      ops::reshape(graph_, twin.rows->mask, with_axis(Shape(twin.data->rank(), 1), twin.axis, twin.rows->room()));
  return ops::map(
      graph_, [&](const Expr& exists, const Expr& x) { return select(exists, x, filler); }, mask, twin.data);
}

Value* MaskedGraph::with_room(Value* data, int axis, const Expr& room) {
  if (data->shape()[axis] == room) return data;
  if (axis == 0 && always(less(room, data->shape()[0])))
    if (Value* shorter = cut_short(data, room)) return shorter;
  return ops::indexed(graph_, with_axis(data->shape(), axis, room),
                      [&](Reader& at, const Index& i) { return at.padded(data, i); });
}

Value* MaskedGraph::cut_short(Value* data, const Expr& room) {
  const auto [entry, is_new] = shortened_[room].try_emplace(data);
  const Node* node = data->producer;
  if (!is_new || node == nullptr) return entry->second;
  Value*& shorter = entry->second;
  if (node->is(ops::kTopK) && data->rank() == 1)
    return shorter = ops::top_k(graph_, node->inputs[0], 0, room, node->attributes.get<int64_t>("largest") != 0);

  const bool is_gather = node->is(ops::kGather) && ops::axis_of(*node) == 0 && node->inputs[1]->rank() > 0;
  Attributes attributes = node->attributes;
  if (node->is(ops::kSlice) && node->inputs[0]->shape()[0] == data->shape()[0] && ops::Slicing::of(*node).steps[0] == 1)
    attributes.set("sizes", with_axis(data->shape(), 0, room));
  else if (!is_gather && !node->is(ops::kElementwise) && !(node->is(ops::kConcat) && ops::axis_of(*node) != 0))
    return nullptr;
  std::vector<Value*> operands = node->inputs;
  for (Value*& operand : std::span(operands).subspan(is_gather ? 1 : 0))
    if (is_gather || (operand->rank() == data->rank() && operand->shape()[0] != 1))
      if (operand = cut_short(operand, room); operand == nullptr) return nullptr;
  return shorter = graph_.add_node(*node->primitive, operands, attributes)->output();
}

}  // namespace eaves::builder
