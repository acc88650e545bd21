#include "formats/tensorflow/lowering/site.h"

#include "base/fail.h"
#include "formats/common/size_arithmetic.h"
#include "ir/elements_read.h"
#include "ops/compose.h"
#include "ops/elementwise.h"
#include "ops/evaluator.h"
#include "ops/movement.h"

namespace eaves::tensorflow {
namespace {

/// Larger constants are left to the passes, which know when folding pays.
constexpr int64_t kMostFolded = 1024;
/// More expressions than this are no shape, and a kernel would have to choose among them one by one.
constexpr size_t kMostSymbolic = 32;
constexpr size_t kMostSteps = 32;

bool is_small(const Value* value) { return product(value->shape()).constant().value_or(INT64_MAX) <= kMostFolded; }

/// Nothing unless a few steps lead from small constants to the value.
std::optional<Tensor> folded(const Value* value, size_t& steps) {
  if (value->constant || !is_small(value)) return value->constant;
  const Node* node = value->producer;
  if (node == nullptr || node->is(ops::kSizes) || node->has(Trait::ControlFlow) || ++steps > kMostSteps) return {};
  std::vector<Tensor> inputs;
  for (const Value* input : node->inputs) {
    std::optional<Tensor> tensor = is_small(input) ? folded(input, steps) : std::nullopt;
    if (!tensor) return std::nullopt;
    inputs.push_back(*std::move(tensor));
  }
  for (const Tensor& input : inputs) ElementsRead::note(input);
  try {
    return ops::evaluate(*node, inputs)[std::ranges::find(node->outputs, value) - node->outputs.begin()];
  } catch (const Error&) {
    return std::nullopt;  // It mentions a size, or has an index out of range, which is for a run to report.
  }
}

}  // namespace

bool is_settled(const Value* value) {
  return value->constant || (value->producer != nullptr && value->producer->is(ops::kSizes));
}

Value* Site::capture(Value* outer) {
  if (outer == nullptr) return nullptr;
  if (const auto found = captured_.find(outer); found != captured_.end()) return found->second;
  Value* inner = outer;
  if (const List* list = list_of(outer)) {
    if (list->filling) throw ListIsRead(*list->filling);
    List copy = *list;
    copy.joined = capture(copy.joined);
    copy.stacked = capture(copy.stacked);
    for (auto& [position, element] : copy.written) element = capture(element);
    inner = stand_in(std::move(copy));
  } else if (const auto* number = std::get_if<Complex>(other_of(outer))) {
    inner = stand_in(Complex{capture(number->real), capture(number->imaginary)});
  } else if (outer->constant) {
    inner = graph_->add_constant(*outer->constant, outer->name);
  } else if (is_settled(outer)) {
    inner = graph_->add_node(ops::kSizes, {}, outer->producer->attributes)->output();
  } else if (const std::optional<Expr> element = uniform_element(*outer)) {
    inner = ops::generate(*graph_, outer->shape(), *element);
  } else if (other_of(outer) == nullptr) {
    arguments_.push_back(outer);
    inner = graph_->add_input(outer->name, outer->type);
  }
  return captured_[outer] = inner;
}

Value* Site::stand_in(Other other) {
  Value* value = &others_->stand_ins.emplace_back();
  others_->meanings.emplace(value, std::move(other));
  return value;
}

const Other* Site::other_of(const Value* value) const {
  const auto found = others_->meanings.find(value);
  return found != others_->meanings.end() ? &found->second : nullptr;
}

Value* Site::tensor(Value* value) const {
  const Other* other = other_of(value);
  if (other == nullptr) return value;
  if (const List* list = list_of(value); list != nullptr && list->filling) throw ListIsRead(*list->filling);
  if (std::holds_alternative<Table>(*other)) fail(ErrorKind::Unsupported, "it needs a tensor, and is given a table");
  const auto* what = std::get_if<std::string>(other);
  fail(ErrorKind::Unsupported, "it needs a {}, which eaves does not support",
       what != nullptr             ? *what
       : list_of(value) != nullptr ? "whole list"
                                   : "complex tensor");
}

Value* Site::settled(Value* value) {
  if (value == nullptr || value->producer == nullptr || !is_small(value)) return value;
  size_t steps = 0;
  if (std::optional<Tensor> tensor = folded(value, steps)) return graph_->add_constant(*std::move(tensor));
  std::optional<std::vector<Expr>> elements = ops::known_elements(*value);
  if (!elements) return value;
  if (!is_float(value->dtype()))
    for (Expr& element : *elements) element = cast(value->dtype(), as_size(element));
  const bool are_constant = std::ranges::all_of(*elements, &Expr::is_constant);
  if (!are_constant && elements->size() > kMostSymbolic) return value;
  Value* sizes = ops::sizes(*graph_, value->dtype(), evaluate(value->shape(), {}), *elements);
  if (!are_constant) return sizes;
  return graph_->add_constant(ops::evaluate(*sizes->producer, {}).front());
}

Value* stack(Graph& graph, const Results& elements, int64_t axis) {
  Results rows;
  for (Value* element : elements) {
    require(element->rank() == elements.front()->rank(), "it cannot stack {} and {}",
            to_string(elements.front()->shape()), to_string(element->shape()));
    rows.push_back(
        ops::reshape(graph, element, joined({part(element->shape(), 0, axis), {1}, part(element->shape(), axis)})));
  }
  return rows.size() == 1 ? rows.front() : ops::concat(graph, rows, axis);
}

std::optional<Shape> element_shape(const List& list) {
  if (!list.written.empty()) return list.written.begin()->second->shape();
  return list.stacked != nullptr ? part(list.stacked->shape(), 1) : list.element;
}

Value* stack(Graph& graph, const List& list) {
  if (list.filling) throw ListIsRead(*list.filling);
  if (list.joined != nullptr)
    fail(ErrorKind::Unsupported, "its list has elements of varying lengths; concatenate them");
  const std::optional<Shape> element = element_shape(list);
  if (!element) fail(ErrorKind::Unsupported, "it reads a list whose elements have no known shape yet");
  Value* rest = list.stacked;
  if (rest == nullptr) rest = zeros(graph, list.dtype, joined({{list.size}, *element}));
  Results runs;
  int64_t end = 0;
  for (const auto& [position, value] : list.written) {
    if (position > end) runs.push_back(section(graph, rest, 0, end, position - end));
    runs.push_back(stack(graph, {value}, 0));
    end = position + 1;
  }
  if (runs.empty() || list.size != end) runs.push_back(section(graph, rest, 0, end, list.size - end));
  return runs.size() == 1 ? runs.front() : ops::concat(graph, runs, 0);
}

}  // namespace eaves::tensorflow
