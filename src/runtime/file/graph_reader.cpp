#include "runtime/file/graph_reader.h"

#include <bit>

#include "base/fail.h"
#include "ir/scalar.h"
#include "runtime/file/upgrade.h"
#include "runtime/file/vocabulary.h"

namespace eaves::engine_file {
namespace {

Op read_op(const flatbuffers::String* name) {
  if (name == nullptr) damaged("an expression lacks its operation");
  const std::optional<Op> op = parse_op(name->string_view());
  if (!op) needs_newer_release(text("the operation '{}'", name->string_view()));
  return *op;
}

bool takes(Op op, size_t operands) {
  switch (op) {
    case Op::Constant:
    case Op::Symbol:
    case Op::Argument: return operands == 0;
    case Op::Load: return operands >= 1;
    case Op::Reduce:
    case Op::Select: return operands == 3;
    case Op::Require: return operands == 2;
    default: return operands == (is_binary(op) ? 2 : 1);
  }
}

/// The values of a graph being read, each defined once and before its uses.
class ValueTable {
 public:
  explicit ValueTable(const List<schema::Value>& stored)
      : stored_(stored.begin(), stored.end()), values_(stored.size()) {}

  const schema::Value& stored(uint32_t number) const { return *referenced(stored_, number); }

  void define(uint32_t number, Value* value) {
    if (referenced(values_, number) != nullptr) damaged("a value is defined twice");
    if (value->dtype() != read_dtype(stored(number).dtype()) || value->shape().size() != stored(number).shape()->size())
      damaged("a value's type does not follow from its node");
    value->name = stored(number).name()->str();
    values_[number] = value;
  }

  Value* use(uint32_t number) const {
    if (referenced(values_, number) == nullptr) damaged("a value is used before it is defined");
    return values_[number];
  }

 private:
  std::vector<const schema::Value*> stored_;
  std::vector<Value*> values_;
};

}  // namespace

DType read_dtype(const flatbuffers::String* name) {
  const std::optional<DType> dtype = parse_dtype(name->string_view());
  if (!dtype) needs_newer_release(text("the element type '{}'", name->string_view()));
  return *dtype;
}

GraphReader::GraphReader(const schema::Tables& tables, const ContainerReader& container, Part part)
    : container_(container), part_(part) {
  for (const schema::Expression* stored : *tables.expressions()) expressions_.push_back(read(*stored));
  for (const schema::SourceNode* stored : *tables.sources())
    sources_.push_back(std::make_shared<const SourceNode>(
        SourceNode{stored->name()->str(), stored->op()->str(), expression(stored->flops())}));
}

Expr GraphReader::read(const schema::Expression& stored) const {
  const Op op = read_op(stored.op());
  const DType dtype = read_dtype(stored.dtype());
  const Shape operands = stored.operands() != nullptr ? read(stored.operands()) : Shape();
  if (!takes(op, operands.size()) || stored.slot() < 0) damaged("an expression has the wrong operands");
  switch (op) {
    case Op::Constant:
      return is_float(dtype) ? Expr::real(dtype, std::bit_cast<double>(stored.real_bits()))
                             : Expr::integer(dtype, stored.integer());
    case Op::Symbol: return Expr::symbol(flatbuffers::GetString(stored.name()), {stored.min(), stored.max()});
    case Op::Argument: return Expr::argument(stored.slot(), dtype);
    case Op::Reduce: return Expr::reduce(read_op(stored.combiner()), operands[0], operands[1], operands[2]);
    default: return with_operands({.op = op, .dtype = dtype, .slot = stored.slot()}, operands);
  }
}

Shape GraphReader::read(const flatbuffers::Vector<uint32_t>* shape) const {
  return read_list(shape, [&](uint32_t place) { return expression(place); });
}

Tensor GraphReader::read(const schema::Tensor* tensor) const {
  SharedBytes blob = container_.blob(tensor->blob());
  Tensor result = Tensor::borrow(read_dtype(tensor->dtype()), read_numbers(tensor->shape()), blob.bytes.data(),
                                 std::move(blob.owner));
  if (result.byte_size() != blob.bytes.size()) damaged("a tensor's shape does not match its elements");
  return result;
}

Attributes GraphReader::read(const List<schema::Attribute>* attributes) const {
  Attributes result;
  for (const schema::Attribute* stored : *attributes) result.set(stored->name()->str(), read(*stored));
  return result;
}

Attribute GraphReader::read(const schema::Attribute& stored) const {
  if (const auto* integer = stored.value_as_Integer()) return integer->value();
  if (const auto* real = stored.value_as_Real()) return std::bit_cast<double>(real->bits());
  if (const auto* string = stored.value_as_Text()) return string->value()->str();
  if (const auto* integers = stored.value_as_Integers()) return read_numbers(integers->values());
  if (const auto* formula = stored.value_as_Formula()) return expression(formula->expression());
  if (const auto* formulas = stored.value_as_Formulas()) return read(formulas->expressions());
  if (const auto* tensor = stored.value_as_Tensor()) return read(tensor);
  needs_newer_release(text("the kind of attribute that '{}' is", stored.name()->string_view()));
}

std::vector<Value*> GraphReader::add_node(Graph& graph, const schema::Node& stored, std::vector<Value*> inputs) const {
  graph.set_origin(read_list(stored.sources(), [&](uint32_t place) { return referenced(sources_, place); }));
  StoredNode given{.primitive = stored.primitive()->str(),
                   .version = stored.version(),
                   .inputs = std::move(inputs),
                   .attributes = read(stored.attributes()),
                   .regions = read_list(stored.regions(), [&](const schema::Graph* region) { return read(region); })};
  if (part_ == Part::Lasting)
    if (const std::optional<std::string> unknown = unknown_in(given.primitive, given.version, given.attributes))
      needs_newer_release(*unknown);
  const Node* node = add_stored_node(graph, std::move(given));
  if (node->outputs.size() != stored.outputs()->size()) damaged("a node has the wrong number of results");
  return node->outputs;
}

Graph GraphReader::read(const schema::Graph* stored) const {
  Graph graph;
  ValueTable values(*stored->values());
  for (const uint32_t number : *stored->inputs()) {
    const schema::Value& input = values.stored(number);
    values.define(number, graph.add_input(input.name()->str(), {read_dtype(input.dtype()), read(input.shape())}));
  }
  for (uint32_t number = 0; number < stored->values()->size(); ++number)
    if (const schema::Tensor* constant = values.stored(number).constant())
      values.define(number, graph.add_constant(read(constant)));

  for (const schema::Node* node : *stored->nodes()) {
    const std::vector<Value*> results =
        add_node(graph, *node, read_list(node->inputs(), [&](uint32_t number) { return values.use(number); }));
    for (uint32_t i = 0; i < results.size(); ++i) values.define(node->outputs()->Get(i), results[i]);
  }
  graph.set_origin({});
  for (const schema::Output* output : *stored->outputs())
    graph.add_output(output->name()->str(), values.use(output->value()));
  return graph;
}

}  // namespace eaves::engine_file
