#include "formats/onnx/raising/scribe.h"

#include "base/elements.h"
#include "base/fail.h"
#include "formats/onnx/element_types.h"
#include "formats/onnx/export.h"
#include "formats/onnx/raising/formula.h"
#include "formats/onnx/raising/spellings.h"
#include "model/prune.h"
#include "ops/compose.h"
#include "ops/nonce.h"

namespace eaves::onnx {
namespace {

/// Empty for a node that is not worth comparing.
std::string key_of(const model::Node& node) {
  std::string key = node.op;
  for (const Name& input : node.inputs) key += text(" {}:{}", input.size(), input);
  for (const auto& [name, value] : node.attributes) {
    const auto* integer = std::get_if<int64_t>(&value);
    if (integer == nullptr) return {};
    key += text(" {}={}", name, *integer);
  }
  return key;
}

Tensor tensor_of(const Expr& constant, Dims shape) {
  return is_float(constant.dtype()) ? tensor_of_reals(constant.dtype(), std::move(shape), {&constant->real, 1})
                                    : tensor_of_integers(constant.dtype(), std::move(shape), {&constant->integer, 1});
}

int64_t first_opset_with(DType dtype) {
  switch (dtype) {
    case DType::Int2:
    case DType::UInt2: return 25;
    case DType::Float8E8M0: return 24;
    case DType::Float4E2M1: return 23;
    default: return dtype >= DType::Float8E4M3FN ? 21 : 1;
  }
}

int64_t first_ir_version_with(int64_t opset) {
  constexpr int64_t kLastOpsets[] = {18, 20, 22, 23, 24};  // From version 8 on.
  return 8 + (std::ranges::lower_bound(kLastOpsets, opset) - kLastOpsets);
}

/// Drops what no output needs, but keeps the inputs.
model::Graph pruned(const model::Graph& graph) {
  Names outputs;
  for (const model::Declaration& output : graph.outputs) outputs.push_back(output.name);
  model::Graph kept = model::prune(graph, outputs);
  kept.inputs = graph.inputs;
  return kept;
}

}  // namespace

model::Declaration declare(std::string name, const TensorType& type, std::span<Value* const> inputs) {
  model::Declaration declaration{.name = std::move(name), .type = type.dtype};
  declaration.shape.emplace();
  for (const Expr& size : type.shape) {
    const auto has_it = [&](const Value* input) { return std::ranges::count(input->shape(), size) != 0; };
    const bool is_named = size.op() == Op::Symbol && std::ranges::any_of(inputs, has_it);
    declaration.shape->push_back({size.constant(), is_named ? size->name : ""});
  }
  return declaration;
}

Model raise(const Graph& graph) { return Scribe::raise(graph); }

Model Scribe::raise(const Graph& graph) {
  Shared shared;
  Scribe scribe(shared, nullptr);
  model::Graph& main = scribe.graph_;
  Names inputs;
  for (const Value* input : graph.inputs()) inputs.push_back(scribe.claim(input->name));
  for (const auto& [name, value] : graph.outputs()) {
    const bool is_input = std::ranges::count(graph.inputs(), value) != 0 && name == value->name;
    main.outputs.push_back(declare(is_input ? name : scribe.claim(name), value->type, graph.inputs()));
    scribe.output_names_.emplace(value, main.outputs.back().name);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorType& type = graph.inputs()[i]->type;
    main.inputs.push_back(declare(inputs[i], type, graph.inputs()));
    scribe.needs_opset(first_opset_with(type.dtype));
    for (int axis = 0; axis < type.rank(); ++axis)
      if (const Expr& size = type.shape[axis]; size.op() == Op::Symbol && !scribe.symbols_.contains(size->name))
        scribe.bind(size->name, scribe.add("Gather", {scribe.add("Shape", {inputs[i]}), scribe.scalar(axis)}));
  }
  const Name draw = scribe.add("RandomUniform", {}, {{"shape", Dims{1}}, {"high", 0x1p30}});
  scribe.bind(std::string(ops::kNonce), scribe.reshaped(scribe.converted(draw, DType::Float32, DType::Int64), {}));
  const Names outputs = scribe.write(graph, inputs);
  for (size_t i = 0; i < outputs.size(); ++i)
    if (outputs[i] != main.outputs[i].name) scribe.add_copy(outputs[i], main.outputs[i].name);
  main.name = "main";
  std::ranges::move(shared.weights, std::back_inserter(main.initializers));
  return {.format = "onnx",
          .producer = "eaves",
          .opsets = {{"", shared.opset}},
          .graph = pruned(main),
          .format_version = first_ir_version_with(shared.opset)};
}

Name Scribe::claim(const std::string& wanted) {
  const std::string& stem = wanted.empty() ? stem_ : wanted;
  Name name = wanted;
  while (name.empty() || !shared_.tensors.insert(name).second) name = text("{}__{}", stem, ++shared_.numbers[stem]);
  return name;
}

Name Scribe::add(std::string_view op, Names inputs, model::Attributes attributes) {
  return add_with_outputs(1, op, std::move(inputs), std::move(attributes)).front();
}

Names Scribe::add_with_outputs(size_t count, std::string_view op, Names inputs, model::Attributes attributes) {
  model::Node node{.op = std::string(op), .inputs = std::move(inputs), .attributes = std::move(attributes)};
  if (std::string key = key_of(node); !key.empty()) {
    for (const Scribe* scope = this; scope != nullptr; scope = scope->outer_)
      if (const auto found = scope->written_.find(key); found != scope->written_.end())
        return scope->graph_.nodes[found->second].outputs;
    written_.emplace(std::move(key), graph_.nodes.size());
  }
  while (node.outputs.size() < count) node.outputs.push_back(claim());
  if (shared_.nodes.insert(node.outputs.front()).second) node.name = node.outputs.front();
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

Name Scribe::add_copy(const Name& tensor, Name name) {
  graph_.nodes.push_back({.op = "Identity", .inputs = {tensor}, .outputs = {name}});
  return name;
}

void Scribe::needs_opset(int64_t version) { shared_.opset = std::max(shared_.opset, version); }

Name Scribe::constant(const Tensor& tensor, const std::string& name) {
  constexpr size_t kMostCompared = 64;
  const auto store = [&](std::vector<model::Initializer>& home, Name claimed) {
    needs_opset(first_opset_with(tensor.dtype()));
    home.push_back({claimed, tensor});
    return claimed;
  };
  if (!name.empty() || tensor.byte_size() > kMostCompared) return store(shared_.weights, claim(name));
  // Each subgraph has its own axes and shapes, since ONNX's inference does not see the values of those around it.
  std::string key = text("{}{}", to_string(tensor.dtype()), to_string(tensor.shape()));
  Name& known = literals_[key.append(tensor.data<char>(), tensor.byte_size())];
  if (known.empty()) known = store(graph_.initializers, claim("constant"));
  return known;
}

Name Scribe::integers(const Dims& values) {
  return constant(tensor_of_integers(DType::Int64, {std::ssize(values)}, values));
}

Name Scribe::scalar(const Expr& value) {
  return value.is_constant() ? constant(tensor_of(value, {})) : write_formula(*this, value, {});
}

Name Scribe::vector(std::span<const Expr> values, DType dtype) {
  if (const auto known = static_dims({values.begin(), values.end()}); known && !is_float(dtype))
    return constant(tensor_of_integers(dtype, {std::ssize(values)}, *known));
  Names parts;
  for (const Expr& value : values) {
    const Expr typed = cast(dtype, value);
    parts.push_back(typed.is_constant() ? constant(tensor_of(typed, {1}))
                                        : add("Unsqueeze", {scalar(typed), integers({0})}));
  }
  if (parts.empty()) return constant(Tensor(dtype, {0}));
  return parts.size() == 1 ? parts.front() : add("Concat", parts, {{"axis", 0}});
}

Name Scribe::converted(const Name& tensor, DType from, DType to) {
  if (from == to) return tensor;
  needs_opset(first_opset_with(to));
  model::Attributes attributes{{"to", element_type_code(to)}};
  if (is_float(to) && bit_width(to) == 8) attributes["saturate"] = 0;
  return add("Cast", {tensor}, std::move(attributes));
}

Name Scribe::reshaped(const Name& tensor, const Shape& shape) {
  const auto free = std::ranges::count(shape, false, &Expr::is_constant);
  if (free > 1 || std::ranges::count(shape, Expr(0)) != 0)
    return add("Reshape", {tensor, vector(shape)}, {{"allowzero", 1}});
  Dims sizes;
  for (const Expr& size : shape) sizes.push_back(size.constant().value_or(-1));
  return add("Reshape", {tensor, integers(sizes)});
}

Name Scribe::expanded(const Name& tensor, const Shape& shape) {
  return shape.empty() ? tensor : add("Expand", {tensor, vector(shape)});
}

Name Scribe::name_of(const Value& value) {
  if (value.constant && !values_.contains(&value)) {
    // Literals are shared, and weights keep their names.
    values_[&value] = constant(*value.constant, value.constant->element_count() > 1 ? value.name : "");
  }
  return values_.at(&value);
}

Name Scribe::name_of(const std::string& symbol) const {
  if (const auto found = symbols_.find(symbol); found != symbols_.end()) return found->second;
  ensure(outer_ != nullptr, "a size is bound before it is used");
  return outer_->name_of(symbol);
}

Names Scribe::write(const Graph& graph, const Names& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) values_[graph.inputs()[i]] = inputs[i];
  for (const Node* node : graph.nodes()) write(*node);
  Names outputs;
  for (const Graph::Output& output : graph.outputs()) outputs.push_back(name_of(*output.value));
  // A decomposition does not outlive this call, and another may get its addresses.
  for (const Value* input : graph.inputs()) values_.erase(input);
  for (const Graph::Output& output : graph.outputs()) values_.erase(output.value);
  for (const Node* node : graph.nodes())
    for (const auto* values : {&node->inputs, &node->outputs})
      for (const Value* value : *values) values_.erase(value);
  return outputs;
}

void Scribe::write(const Node& node) {
  if (!node.sources.empty() && !node.sources.front()->name.empty()) stem_ = node.sources.front()->name;
  Names inputs;
  for (const Value* input : node.inputs) inputs.push_back(name_of(*input));
  const size_t first_node = graph_.nodes.size();
  Names results = write_primitive(node, inputs);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    christen(*node.outputs[i], results.at(i), first_node);
    values_[node.outputs[i]] = results[i];
  }
  // Layout changes come and go, so they leave the source's name to the node that does its work.
  if (graph_.nodes.size() > first_node && (!node.has(Trait::View) || !node.output()->name.empty()) &&
      shared_.nodes.insert(stem_).second)
    graph_.nodes.back().name = stem_;
}

Names Scribe::write_primitive(const Node& node, const Names& inputs) {
  if (std::optional<Names> results = spell(*this, node, inputs)) return *std::move(results);
  if (node.primitive->element != nullptr) {
    const Index index = index_variables("%i", node.output()->shape());
    const auto operand = [&](const Value& value, const Index& at, const Expr& guard) -> std::optional<Expr> {
      if (&value == node.output()) return std::nullopt;
      const auto slot = std::ranges::find(node.inputs, &value) - node.inputs.begin();
      return Expr::load(static_cast<int>(slot), value.dtype(), at, guard);
    };
    return {write_elements(*this, node, index, ops::compose(*node.output(), index, operand))};
  }
  if (node.primitive->decompose == nullptr)
    fail(ErrorKind::Unsupported, "{} has no form in standard ONNX; leave it out with `eaves extract`", describe(node));
  Graph parts;
  std::vector<Value*> operands;
  for (const Value* input : node.inputs) operands.push_back(parts.add_input({}, input->type));
  const Node* whole = parts.add_node(*node.primitive, operands, node.attributes);
  for (Value* result : node.primitive->decompose(parts, *whole)) parts.add_output({}, result);
  parts.tidy();
  return write(parts, inputs);
}

/// Gives a tensor the user's name for it, if one of the latest nodes writes it.
void Scribe::christen(const Value& value, Name& tensor, size_t first_node) {
  const std::span latest = std::span(graph_.nodes).subspan(first_node);
  const auto writes_it = [&](const model::Node& node) { return std::ranges::count(node.outputs, tensor) != 0; };
  const auto output = output_names_.find(&value);
  if ((value.name.empty() && output == output_names_.end()) || std::ranges::none_of(latest, writes_it)) return;
  const Name name = output != output_names_.end() ? output->second : claim(value.name);
  for (model::Node& node : latest) {
    std::ranges::replace(node.inputs, tensor, name);
    std::ranges::replace(node.outputs, tensor, name);
  }
  tensor = name;
}

model::Subgraph Scribe::subgraph(std::span<const TensorType> inputs, std::span<const TensorType> outputs,
                                 const std::function<Names(Scribe&, const Names&)>& fill) {
  Scribe inside(shared_, this);
  inside.stem_ = stem_;
  inside.graph_.name = claim();
  Names names;
  for (const TensorType& type : inputs) inside.graph_.inputs.push_back(declare(names.emplace_back(claim()), type, {}));
  const Names results = fill(inside, names);
  // Each output must be a tensor of the subgraph's own.
  for (size_t i = 0; i < results.size(); ++i)
    inside.graph_.outputs.push_back(declare(inside.add_copy(results[i], claim()), outputs[i], {}));
  return std::make_shared<const model::Graph>(pruned(inside.graph_));
}

}  // namespace eaves::onnx
