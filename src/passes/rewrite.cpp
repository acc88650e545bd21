#include "passes/rewrite.h"

#include <algorithm>

#include "base/flat_map.h"
#include "ir/sweep.h"
#include "ops/custom.h"
#include "ops/evaluator.h"
#include "ops/movement.h"

namespace eaves::passes {
namespace {

/// Takes a node that nothing reads off its operands' lists of users, and so on upwards. tidy() then drops them.
void retire(const Graph& graph, Node* first) {
  const auto is_read = [&](const Value* value) { return !value->users.empty() || graph.is_output(value); };
  std::vector<Node*> pending{first};
  while (!pending.empty()) {
    Node* node = pending.back();
    pending.pop_back();
    if (node == nullptr || std::ranges::any_of(node->outputs, is_read)) continue;
    for (Value* input : node->inputs)
      if (std::erase(input->users, node) != 0) pending.push_back(input->producer);
  }
}

Tensor content_of(const Value& value) {
  if (value.constant) return *value.constant;
  std::vector<Tensor> operands;
  for (const Value* input : value.producer->inputs) operands.push_back(content_of(*input));
  return ops::evaluate(*value.producer, operands).front();
}

}  // namespace

bool rewrite(Graph& graph, const Rule& rule) {
  const Sweep sweep(graph);
  FlatSet<const Node*> standing;
  bool changed = false;
  for (Node* node : sweep) {
    if (node->outputs.empty()) continue;
    graph.set_origin(node->sources);
    const std::vector<Value*> results = rule(graph, *node);
    // Equal sizes can be spelt differently where they are symbolic, and users have been inferred from one spelling.
    if (results.empty() || !std::ranges::equal(results, node->outputs, {}, &Value::type, &Value::type)) continue;
    if (!changed) {  // Most sweeps change nothing.
      standing = FlatSet<const Node*>(sweep.nodes().size());
      for (const Node* old : sweep.nodes()) standing.insert(old);
    }
    for (size_t i = 0; i < results.size(); ++i) {
      Node* heir = results[i]->producer;
      if (heir != nullptr && !standing.insert(heir)) heir->sources = merged(std::move(heir->sources), node->sources);
      graph.replace(node->outputs[i], results[i]);
      share_name_with_original(results[i]);
    }
    retire(graph, node);
    changed = true;
  }
  graph.set_origin({});
  if (changed || graph.node_count() != sweep.nodes().size()) graph.tidy();
  return changed;
}

bool rewrite(Graph& graph, const SingleRule& rule) {
  return rewrite(graph, [&](Graph& same, const Node& node) {
    Value* result = rule(same, node);
    return result == nullptr ? std::vector<Value*>{} : std::vector{result};
  });
}

void absorb(Graph& graph, const Node& producer, const Node& node) {
  graph.set_origin(merged(producer.sources, node.sources));
}

const Node* produced_by(const Value* value, const Primitive& primitive) {
  return value->producer != nullptr && value->producer->is(primitive) ? value->producer : nullptr;
}

bool has_one_use(const Graph& graph, const Value* value) { return value->users.size() == 1 && !graph.is_output(value); }

bool is_reordered(const Value& value) {
  return produced_by(&value, ops::kReshape) != nullptr || produced_by(&value, ops::kTranspose) != nullptr;
}

void share_name_with_original(const Value* value) {
  while (!value->name.empty() && is_reordered(*value)) {
    Value* before = value->producer->inputs[0];
    if (!before->name.empty()) return;
    before->name = value->name;
    value = before;
  }
}

bool is_symbolic(const Expr& expr) {
  bool found = false;
  if (!expr.is_constant()) visit(expr, [&](const Expr& part) { found |= part.op() == Op::Symbol; });
  return found;
}

bool is_constant(const Node& node) {
  const auto mentions_sizes = [](const auto& entry) {
    const auto* expr = std::get_if<Expr>(&entry.second);
    const auto* shape = std::get_if<Shape>(&entry.second);
    return (expr != nullptr && is_symbolic(*expr)) || (shape != nullptr && std::ranges::any_of(*shape, is_symbolic));
  };
  // A custom operator may have no function for the host.
  return node.regions.empty() && !node.is(ops::kCustom) &&
         std::ranges::all_of(node.inputs, [](const Value* input) { return input->constant.has_value(); }) &&
         std::ranges::none_of(node.attributes, mentions_sizes);
}

bool is_proven(const Node& node) {
  return node.primitive->assumption == nullptr || always(node.primitive->assumption(node));
}

Value* folded(Graph& graph, Value* value) { return graph.add_constant(content_of(*value)); }

Value* with_inputs(Graph& graph, const Node& node, std::vector<Value*> inputs) {
  return graph.add_node(*node.primitive, std::move(inputs), node.attributes)->output();
}

}  // namespace eaves::passes
