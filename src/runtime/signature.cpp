#include "runtime/signature.h"

#include <algorithm>

#include "base/fail.h"
#include "eaves/eaves.h"

namespace eaves {
namespace {

std::string in_quotes(const std::string& name) { return text("'{}'", name); }

void check_type(std::string_view role, const std::string& name, DType expected, DType given) {
  if (given != expected)
    fail(ErrorKind::BadInput, "{} '{}' must be {}, but is {}; convert it first", role, name, to_string(expected),
         to_string(given));
}

std::string wrong_shape(const Value& input, const Dims& given, std::string_view detail) {
  const std::string expected = join(
      input.shape(), ", ", [](const Expr& size) { return size.op() == Op::Symbol ? size->name : to_string(size); });
  return text("input '{}' must have the shape [{}], but has {}: {}", input.name, expected, to_string(given), detail);
}

[[noreturn]] void refuse_shape(const Value& input, const Dims& given, std::string_view detail) {
  throw Error(ErrorKind::BadInput, wrong_shape(input, given, detail));
}

Bindings::const_iterator first_outside(const Ranges& ranges, const Bindings& sizes) {
  return std::ranges::find_if(sizes, [&](const auto& size) {
    const auto range = ranges.find(size.first);
    return range != ranges.end() && (size.second < range->second.min || size.second > range->second.max);
  });
}

}  // namespace

Signature::Signature(const Graph& graph) : graph_(graph) {
  Bindings input_sizes;
  for (const Value* input : graph.inputs())
    for (const Expr& size : input->shape())
      if (size.op() == Op::Symbol) input_sizes.emplace(size->name, 0);
  for (const Graph::Output& output : graph.outputs())
    depends_on_data_.push_back(
        !std::ranges::all_of(output.value->shape(), [&](const Expr& size) { return is_known(size, input_sizes); }));
}

std::vector<const Tensor*> Signature::order(const std::map<std::string, Tensor>& inputs) const {
  for (const auto& [name, tensor] : inputs)
    if (std::ranges::count(graph_.inputs(), name, &Value::name) == 0)
      fail(ErrorKind::BadInput, "there is no input named '{}'; the inputs are: {}", name, input_names());

  std::vector<const Tensor*> ordered;
  for (const Value* input : graph_.inputs()) {
    const auto found = inputs.find(input->name);
    if (found == inputs.end())
      fail(ErrorKind::BadInput, "input '{}' is missing; the inputs are: {}", input->name, input_names());
    check_input_type(ordered.size(), found->second.dtype());
    ordered.push_back(&found->second);
  }
  return ordered;
}

void Signature::check_input_count(size_t count) const {
  if (count != graph_.inputs().size())
    fail(ErrorKind::Usage, "the number of inputs must be {}, but is {}; in order, they are: {}", graph_.inputs().size(),
         count, input_names());
}

void Signature::check_output_count(size_t count) const {
  if (count != graph_.outputs().size())
    fail(ErrorKind::Usage, "the number of outputs must be {}, but is {}; in order, they are: {}",
         graph_.outputs().size(), count,
         join(graph_.outputs(), ", ", [](const Graph::Output& output) { return in_quotes(output.name); }));
}

void Signature::check_input_type(size_t input, DType dtype) const {
  check_type("input", graph_.inputs()[input]->name, graph_.inputs()[input]->dtype(), dtype);
}

void Signature::check_output_type(size_t output, DType dtype) const {
  check_type("output", graph_.outputs()[output].name, graph_.outputs()[output].value->dtype(), dtype);
}

Bindings Signature::bind(std::span<const Dims> input_shapes) const {
  check_input_count(input_shapes.size());
  Bindings sizes;
  for (size_t i = 0; i < input_shapes.size(); ++i) {
    const Value& input = *graph_.inputs()[i];
    const Dims& given = input_shapes[i];
    if (std::ssize(given) != input.rank()) refuse_shape(input, given, "the number of axes differs");
    for (size_t axis = 0; axis < given.size(); ++axis) {
      const Expr& size = input.shape()[axis];
      if (size.op() != Op::Symbol) {
        if (given[axis] != size.value()) refuse_shape(input, given, text("axis {} is fixed at {}", axis, size.value()));
      } else if (const int64_t known = sizes.emplace(size->name, given[axis]).first->second; known != given[axis]) {
        throw UnequalAxes(wrong_shape(
            input, given,
            text("axis {} must equal {}, which is {}; if the two may differ, build with --shape ranges that differ",
                 axis, locate(size->name), known)));
      }
    }
  }
  return sizes;
}

std::vector<Dims> Signature::output_shapes(const Bindings& sizes) const {
  std::vector<Dims> shapes;
  for (const Graph::Output& output : graph_.outputs()) {
    Dims& shape = shapes.emplace_back();
    bool is_possible = true;
    for (const Expr& size : output.value->shape()) {
      const bool known = is_known(size, sizes);
      shape.push_back(known ? evaluate(size, sizes) : kSizeFromData);
      is_possible = is_possible && (!known || shape.back() >= 0);
    }
    if (!is_possible)
      fail(ErrorKind::BadInput, "the inputs are too small for this network: output '{}' would have the shape {}",
           output.name, to_string(shape));
  }
  return shapes;
}

void Signature::refuse_outside(const Bindings& sizes, std::span<const Ranges> profiles) const {
  std::vector<std::string> reasons;
  for (const Ranges& ranges : profiles) {
    const auto& [symbol, size] = *first_outside(ranges, sizes);
    const std::string subject = profiles.size() == 1 ? "the engine" : text("profile {}", reasons.size());
    reasons.push_back(text("{} is {}, but {} takes {}", locate(symbol), size, subject, to_string(ranges.at(symbol))));
  }
  fail(ErrorKind::BadInput, "{}; build it with a range that holds this size (--shape or --dim NAME=MIN,OPT,MAX)",
       join(reasons, "; "));
}

std::string Signature::input_names() const {
  if (graph_.inputs().empty()) return "none";
  return join(graph_.inputs(), ", ", [](const Value* input) { return in_quotes(input->name); });
}

std::string Signature::locate(std::string_view symbol) const {
  for (const Value* input : graph_.inputs())
    for (int axis = 0; axis < input->rank(); ++axis)
      if (mentions(input->shape()[axis], symbol))
        return text("axis {} of input '{}' ('{}')", axis, input->name, symbol);
  broken("each symbol is the size of an input's axis");
}

bool is_known(const Expr& size, const Bindings& sizes) {
  if (size.op() == Op::Symbol) return sizes.contains(size->name);
  return std::ranges::all_of(size->operands, [&](const Expr& operand) { return is_known(operand, sizes); });
}

bool holds(const Ranges& ranges, const Bindings& sizes) { return first_outside(ranges, sizes) == sizes.end(); }

std::string to_string(const SizeRange& range) {
  return range.min == range.max ? text("{}", range.min) : text("{} to {}", range.min, range.max);
}

}  // namespace eaves
