#include "formats/onnx/lowering/branch_counts.h"

#include <algorithm>
#include <unordered_map>

#include "base/text.h"
#include "formats/onnx/lowering/idioms.h"
#include "ops/control_flow.h"
#include "ops/data_sizes.h"

namespace eaves::onnx {
namespace {

using Twins = std::unordered_map<const Value*, Value*>;

bool is_read(const Node* node) { return node->is(ops::kReadSize); }

/// The branch, with names for its counts that differ from those of `graph`.
Graph with_own_symbols(const Graph& branch, const Graph& graph) {
  const auto earlier = std::ranges::count_if(graph.nodes(), is_read);
  Substitution renamed;
  for (const Node* node : branch.nodes()) {
    if (!is_read(node)) continue;
    const Expr symbol = ops::DataSize::of(*node).symbol;
    renamed[symbol->name] = Expr::symbol(text("{}.{}", symbol->name, earlier), symbol->range);
  }
  return branch.clone(renamed);
}

/// A size may be negative for just those requests that the condition keeps out of the branch.
Shape never_negative(Shape shape) {
  for (Expr& size : shape) size = max(size, 0);
  return shape;
}

class Cutter {
 public:
  Cutter(Graph& graph, Value* runs, const Graph& branch, const Results& arguments)
      : graph_(graph), runs_(runs), branch_(with_own_symbols(branch, graph)) {
    for (size_t i = 0; i < arguments.size(); ++i) outside_[branch_.inputs()[i]] = arguments[i];
  }

  Results cut() {
    std::vector<const Node*> piece;
    for (const Node* node : branch_.nodes()) {
      if (!is_read(node)) {
        piece.push_back(node);
        continue;
      }
      add_if(std::exchange(piece, {}));
      graph_.add_node(ops::kReadSize, {outside(*node->inputs[0])}, node->attributes);
    }
    add_if(piece);
    Results results;
    for (const Graph::Output& output : branch_.outputs()) results.push_back(outside(*output.value));
    return results;
  }

 private:
  Value* outside(const Value& value) {
    return value.constant ? graph_.add_constant(*value.constant, value.name) : outside_.at(&value);
  }

  /// Copies the nodes into `region`, and lists what they need from outside in `arguments`.
  Twins copy(const std::vector<const Node*>& piece, Graph& region, Results& arguments) {
    Twins inside;
    const auto twin_of = [&](const Value& value) {
      if (value.constant) return region.add_constant(*value.constant, value.name);
      if (const auto found = inside.find(&value); found != inside.end()) return found->second;
      arguments.push_back(outside(value));
      return inside[&value] = reshaped(region, region.add_input(value.name, arguments.back()->type), value.shape());
    };
    for (const Node* node : piece) {
      region.set_origin(node->sources);
      Results operands;
      for (const Value* input : node->inputs) operands.push_back(twin_of(*input));
      std::vector<Graph> regions;
      for (const Graph& nested : node->regions) regions.push_back(nested.clone());
      const Node* twin = region.add_node(*node->primitive, operands, node->attributes, std::move(regions));
      for (size_t i = 0; i < node->outputs.size(); ++i) inside[node->outputs[i]] = twin->outputs[i];
    }
    return inside;
  }

  std::vector<const Value*> needed_after(const std::vector<const Node*>& piece) const {
    const auto is_later = [&](const Node* user) { return std::ranges::find(piece, user) == piece.end(); };
    std::vector<const Value*> needed;
    for (const Node* node : piece)
      for (const Value* result : node->outputs)
        if (branch_.is_output(result) || std::ranges::any_of(result->users, is_later)) needed.push_back(result);
    return needed;
  }

  void add_if(const std::vector<const Node*>& piece) {
    if (piece.empty()) return;
    Graph active;
    Results arguments;
    const Twins inside = copy(piece, active, arguments);
    Graph idle;
    idle.set_origin(piece.back()->sources);
    for (const Value* argument : arguments) idle.add_input(argument->name, argument->type);

    const std::vector<const Value*> needed = needed_after(piece);
    for (const Value* value : needed) {
      const Shape shape = never_negative(value->shape());
      active.add_output(value->name, reshaped(active, inside.at(value), shape));
      idle.add_output(value->name, zeros(idle, value->dtype(), shape));
    }
    active.tidy();
    const Node* node = ops::if_else(graph_, runs_, std::move(arguments), std::move(active), std::move(idle));
    for (size_t i = 0; i < needed.size(); ++i) outside_[needed[i]] = node->outputs[i];
  }

  Graph& graph_;
  Value* runs_;
  Graph branch_;
  Twins outside_;  ///< The branch's values, in `graph_`.
};

}  // namespace

bool need_cutting(const Graph& yes, const Graph& no) {
  std::vector<Node*> reads = yes.nodes();
  std::ranges::copy(no.nodes(), std::back_inserter(reads));
  std::erase_if(reads, std::not_fn(is_read));
  return !reads.empty() &&
         std::ranges::all_of(reads, [](const Node* read) { return ops::DataSize::of(*read).bound.has_value(); });
}

Results run_in_pieces(Graph& graph, Value* runs, const Graph& branch, const Results& arguments) {
  return Cutter(graph, runs, branch, arguments).cut();
}

}  // namespace eaves::onnx
