#include "runtime/file/graph_writer.h"

#include <bit>

#include "base/fail.h"

namespace eaves::engine_file {
namespace {

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace

uint32_t GraphWriter::write(const Expr& expr) {
  if (const auto known = expression_places_.find(expr); known != expression_places_.end()) return known->second;

  const auto operands = expr->operands.empty() ? 0 : write(expr->operands);
  const auto op = flat_.string(to_string(expr.op()));
  const auto dtype = flat_.string(to_string(expr.dtype()));
  const auto combiner = expr.op() == Op::Reduce ? flat_.string(to_string(expr->combiner)) : 0;
  const auto name = expr.op() == Op::Symbol ? flat_.string(expr->name) : 0;
  const Interval range = expr.op() == Op::Symbol ? expr->range : Interval{0, 0};
  expressions_.push_back(schema::CreateExpression(flat_, op, dtype, operands, expr->integer,
                                                  std::bit_cast<uint64_t>(expr->real), expr->slot, combiner, name,
                                                  range.min, range.max));
  return expression_places_[expr] = expressions_.size() - 1;
}

Offset<flatbuffers::Vector<uint32_t>> GraphWriter::write(const Shape& shape) {
  return flat_.list(shape, [&](const Expr& size) { return write(size); });
}

Offset<schema::Tensor> GraphWriter::write(const Tensor& tensor) {
  const auto dtype = flat_.string(to_string(tensor.dtype()));
  const auto shape = flat_.CreateVector(tensor.shape());
  const uint32_t blob = container_.add_blob({{tensor.data(), tensor.byte_size()}, std::make_shared<Tensor>(tensor)});
  return schema::CreateTensor(flat_, dtype, shape, blob);
}

Offset<List<schema::Attribute>> GraphWriter::write(const Attributes& attributes) {
  return flat_.list(attributes, [&](const auto& entry) { return write(entry.first, entry.second); });
}

Offset<schema::Attribute> GraphWriter::write(std::string_view name, const Attribute& attribute) {
  const auto named = [&]<class Table>(Offset<Table> value) {
    return schema::CreateAttribute(flat_, flat_.string(name), schema::AttributeValueTraits<Table>::enum_value,
                                   value.Union());
  };
  return std::visit(
      Overloaded{
          [&](int64_t value) { return named(schema::CreateInteger(flat_, value)); },
          [&](double value) { return named(schema::CreateReal(flat_, std::bit_cast<uint64_t>(value))); },
          [&](const std::string& value) { return named(schema::CreateText(flat_, flat_.string(value))); },
          [&](const Dims& value) { return named(schema::CreateIntegers(flat_, flat_.CreateVector(value))); },
          [&](const Expr& value) { return named(schema::CreateFormula(flat_, write(value))); },
          [&](const Shape& value) { return named(schema::CreateFormulas(flat_, write(value))); },
          [&](const Tensor& value) { return named(write(value)); },
      },
      attribute);
}

Offset<schema::Value> GraphWriter::write(const Value& value) {
  const auto name = flat_.string(value.name);
  const auto dtype = flat_.string(to_string(value.dtype()));
  const auto shape = write(value.shape());
  return schema::CreateValue(flat_, name, dtype, shape, value.constant ? write(*value.constant) : 0);
}

uint32_t GraphWriter::write(const SourceNode& source) {
  const auto [place, is_new] = source_places_.emplace(&source, sources_.size());
  if (is_new) {
    const auto name = flat_.string(source.name);
    const auto op = flat_.string(source.op);
    sources_.push_back(schema::CreateSourceNode(flat_, name, op, write(source.flops)));
  }
  return place->second;
}

Offset<schema::Node> GraphWriter::write(const Node& node, const ValueNumbers& numbers) {
  const auto number = [&](const Value* value) { return numbers.at(value); };
  const auto primitive = flat_.string(node.primitive->name);
  const auto inputs = flat_.list(node.inputs, number);
  const auto outputs = flat_.list(node.outputs, number);
  const auto attributes = write(node.attributes);
  const auto regions = flat_.list(node.regions, [&](const Graph& region) { return write(region); });
  const auto sources = flat_.list(node.sources, [&](const auto& source) { return write(*source); });
  return schema::CreateNode(flat_, primitive, node.primitive->version, inputs, outputs, attributes, regions, sources);
}

Offset<schema::Graph> GraphWriter::write(const Graph& graph) {
  ValueNumbers numbers;
  std::vector<Offset<schema::Value>> values;
  const auto define = [&](const Value* value) {
    values.push_back(write(*value));
    return numbers[value] = values.size() - 1;
  };
  const auto use = [&](const Value* value) {
    if (const auto known = numbers.find(value); known != numbers.end()) return known->second;
    ensure(value->constant.has_value(), "producers come before users");
    return define(value);
  };

  const auto inputs = flat_.list(graph.inputs(), define);
  const auto nodes = flat_.list(graph.nodes(), [&](const Node* node) {
    for (const Value* input : node->inputs) use(input);
    for (const Value* output : node->outputs) define(output);
    return write(*node, numbers);
  });
  const auto outputs = flat_.list(graph.outputs(), [&](const Graph::Output& output) {
    const uint32_t value = use(output.value);
    return schema::CreateOutput(flat_, flat_.string(output.name), value);
  });
  return schema::CreateGraph(flat_, flat_.CreateVector(values), inputs, nodes, outputs);
}

Offset<schema::Tables> GraphWriter::write_tables() {
  const auto expressions = flat_.CreateVector(expressions_);
  return schema::CreateTables(flat_, expressions, flat_.CreateVector(sources_));
}

}  // namespace eaves::engine_file
