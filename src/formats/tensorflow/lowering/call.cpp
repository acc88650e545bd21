#include "formats/tensorflow/lowering/call.h"

#include "formats/common/size_arithmetic.h"
#include "formats/onnx/custom.h"
#include "ops/compose.h"
#include "ops/custom.h"
#include "ops/data_sizes.h"

namespace eaves::tensorflow {
namespace {

std::vector<std::string_view> words_of(std::string_view list) {
  std::vector<std::string_view> words;
  for (size_t start = 0; start < list.size(); start += words.back().size() + 1)
    words.push_back(list.substr(start, list.find(' ', start) - start));
  return words;
}

/// The most that an integer scalar can be, judging by the last few steps of its arithmetic.
int64_t most_of(const Value* scalar, int steps = 4) {
  if (is_settled(scalar)) return as_size(ops::known_elements(*scalar).value().at(0))->range.max;
  const Node* node = scalar->producer;
  if (node == nullptr || !node->is(ops::kElementwise) || ops::function_of(*node).op() != Op::Min || steps == 0)
    return kMaxSize;
  int64_t most = kMaxSize;
  for (const Expr& operand : ops::function_of(*node)->operands)
    if (operand.op() == Op::Argument) most = std::min(most, most_of(node->inputs[operand->slot], steps - 1));
  return most;
}

Results lower_custom(const Call& call) {
  const auto definition = ops::find_custom(call.node().op);
  require(definition != nullptr, "its operator is no longer registered");
  return onnx::lower_custom(call.graph(), *definition, call.count() > 0 ? call.inputs() : Results(),
                            call.node().attributes);
}

}  // namespace

Value* Call::operand(size_t position) const {
  require(position < count(), "it has {} inputs, which are too few", count());
  return operands_[position];
}

const List& Call::list(size_t position) const {
  const List* found = site_.list_of(operand(position));
  if (found == nullptr) fail(ErrorKind::Unsupported, "its input {} is no list that eaves can follow", position);
  return *found;
}

Value* Call::input(size_t position, int least_rank, int most_rank) const {
  Value* value = input(position);
  require(value->rank() >= least_rank && value->rank() <= most_rank,
          "its input {} has the shape {}, but needs {}{} axes", position, to_string(value->shape()),
          least_rank == most_rank ? "" : "at least ", least_rank);
  return value;
}

Results Call::inputs(size_t first, size_t end) const {
  Results values{input(first)};
  for (size_t position = first + 1; position < std::min(end, count()); ++position) values.push_back(input(position));
  return values;
}

Value* Call::scalar(size_t position, DType dtype) const {
  return converted(graph(), reshaped(graph(), input(position), {}), dtype);
}

Shape Call::sizes(size_t position) const {
  require(!is_float(input(position)->dtype()), "its input {} must hold integers", position);
  Shape elements = site_.elements_of(input(position));
  for (Expr& element : elements) element = as_size(element);
  return elements;
}

Shape Call::sizes(size_t position, size_t count) const {
  Shape elements = sizes(position);
  require(elements.size() == count, "its input {} has {} elements, but needs {}", position, elements.size(), count);
  return elements;
}

Dims Call::constants(size_t position) const {
  const std::optional<Dims> known = static_dims(sizes(position));
  if (!known) fail(ErrorKind::Unsupported, "its input {} must be a constant", position);
  return *known;
}

int64_t Call::axis(size_t position, int rank) const {
  const Dims axes = constants(position);
  require(axes.size() == 1, "its input {} must name one axis, not {}", position, to_string(axes));
  return checked_axis(axes.front(), rank);
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> fallback) const {
  if (const auto* value = attribute_of<int64_t>(node_, name)) return *value;
  if (!fallback) fail(ErrorKind::BadInput, "it lacks the attribute '{}'", name);
  return *fallback;
}

double Call::real(std::string_view name, double fallback) const {
  const auto* value = attribute_of<double>(node_, name);
  return value != nullptr ? *value : fallback;
}

std::string_view Call::string(std::string_view name, std::string_view fallback) const {
  const auto* value = attribute_of<std::string>(node_, name);
  return value != nullptr ? *value : fallback;
}

Dims Call::integers(std::string_view name) const {
  const auto* value = attribute_of<Dims>(node_, name);
  return value != nullptr ? *value : Dims();
}

std::vector<double> Call::reals(std::string_view name) const {
  if (const auto* list = attribute_of<std::vector<double>>(node_, name)) return *list;
  const Dims whole = integers(name);
  return {whole.begin(), whole.end()};
}

DType Call::dtype(std::string_view name, std::optional<DType> fallback) const {
  if (fallback && !node_.attributes.contains(name)) return *fallback;
  const std::optional<DType> known = dtype_of(integer(name));
  if (!known) fail(ErrorKind::Unsupported, "it makes a {}, which eaves does not support", describe_type(integer(name)));
  return *known;
}

int64_t checked_axis(int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "it names axis {} of {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Expr count_of(Site& site, Value* scalar, const Expr& bound) {
  require(!is_float(scalar->dtype()) && product(scalar->shape()) == 1, "a count cannot be {}", to_string(scalar->type));
  scalar = site.settled(scalar);
  if (is_settled(scalar)) return as_size(site.elements_of(scalar).front());
  return ops::read_count(site.graph(), scalar, min(bound, most_of(scalar)));
}

Value* vector_of(Graph& graph, DType dtype, const Shape& elements) {
  std::vector<Expr> typed;
  for (const Expr& element : elements) typed.push_back(cast(dtype, element));
  return ops::sizes(graph, dtype, {std::ssize(elements)}, std::move(typed));
}

Value* element_at(Graph& graph, Value* input, int64_t axis, const Expr& position) {
  return without_axes(graph, section(graph, input, axis, position, 1), {axis});
}

size_t Operator::position_of(std::string_view result) const {
  const std::vector<std::string_view> words = words_of(results);
  return std::ranges::find(words, result) - words.begin();
}

const Operator* find_operator(std::string_view name) {
  static const auto table = [] {
    std::unordered_map<std::string_view, Operator> all;
    for (const auto family :
         {arithmetic_operators, cell_operators, colour_operators, constant_operators, diagonal_operators,
          image_operators, indexing_operators, layer_operators, list_operators, movement_operators, plugin_operators,
          quantization_operators, random_operators, spectrum_operators, suppression_operators, table_operators})
      for (const Operator& entry : family())
        for (const std::string_view word : words_of(entry.names)) all.emplace(word, entry);
    return all;
  }();
  static const Operator custom{.lower = lower_custom};
  if (ops::find_custom(std::string(name)) != nullptr) return &custom;
  const auto found = table.find(name);
  return found != table.end() ? &found->second : nullptr;
}

}  // namespace eaves::tensorflow
