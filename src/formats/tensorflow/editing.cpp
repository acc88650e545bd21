#include "formats/tensorflow/editing.h"

#include "base/ceilings.h"
#include "formats/tensorflow/lowering/branch_marks.h"
#include "formats/tensorflow/lowering/call.h"
#include "formats/tensorflow/lowering/scope.h"

namespace eaves::tensorflow {
namespace {

using Names = std::vector<std::string>;

/// Beyond this a function stays a call, and lowering judges it. It stops a function that calls itself.
constexpr int kMaxDepth = 100;

std::string tensor_name(std::string_view node, size_t port) {
  return port == 0 ? std::string(node) : text("{}:{}", node, port);
}

class Inliner {
 public:
  explicit Inliner(Model& model) : library_(model), graph_(model.graph) {
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      positions_.emplace(graph_.nodes[i].name, i);
      reserved_.insert(graph_.nodes[i].outputs.begin(), graph_.nodes[i].outputs.end());
    }
    depths_.resize(graph_.nodes.size());
  }

  void run() {
    std::vector<size_t> pending;
    for (const model::Declaration& output : graph_.outputs)
      if (const auto found = positions_.find(std::string(Reference(output.name).node)); found != positions_.end())
        pending.push_back(found->second);
    for (size_t i = 0; i < graph_.nodes.size(); ++i)
      if (graph_.nodes[i].name.empty()) pending.push_back(i);
    for (std::unordered_set<size_t> seen; !pending.empty();) {
      const size_t position = pending.back();
      pending.pop_back();
      if (!seen.insert(position).second) continue;
      inline_call(position);
      for (const std::string& input : graph_.nodes[position].inputs)
        if (const auto found = positions_.find(std::string(Reference(input).node)); found != positions_.end())
          pending.push_back(found->second);
    }
    for (model::Node& node : graph_.nodes)
      for (std::string& input : node.inputs)
        if (!input.starts_with('^')) input = resolved(input);
  }

 private:
  /// The call becomes an IdentityN of the function's results.
  void inline_call(size_t position) {
    const model::Node call = graph_.nodes[position];
    const auto* callee = call.op.ends_with("PartitionedCall") ? attribute_of<std::string>(call, "f") : &call.op;
    const model::Function* function = callee != nullptr ? library_.find(*callee) : nullptr;
    if (function == nullptr || !may_inline(position, function->body)) return;

    std::unordered_map<std::string_view, std::string> renamed;
    for (const model::Node& node : function->body.nodes) renamed[node.name] = free_name(call.name, node.name);
    const auto outside = [&](const std::string& tensor) -> std::string {
      const Reference reference(tensor);
      const std::string mark = reference.is_control ? "^" : "";
      const auto& parameters = function->body.inputs;
      if (const auto given = std::ranges::find(parameters, reference.node, &model::Declaration::name);
          given != parameters.end())
        return mark + call.inputs[given - parameters.begin()];
      const auto found = renamed.find(reference.node);
      return found == renamed.end() ? tensor : mark + found->second + tensor.substr(mark.size() + found->first.size());
    };
    for (model::Node node : function->body.nodes) {
      node.name = renamed.at(node.name);
      std::ranges::transform(node.inputs, node.inputs.begin(), outside);
      positions_[node.name] = graph_.nodes.size();
      depths_.push_back(depths_[position] + 1);
      graph_.nodes.push_back(std::move(node));
    }
    model::Node& results = graph_.nodes[position] = {.name = call.name, .op = "IdentityN"};
    for (const model::Declaration& output : function->body.outputs) results.inputs.push_back(outside(output.name));
    inlined_.emplace(call.name, results.inputs);
  }

  /// Lowering must still see a function that changes a variable, to refuse it.
  bool may_inline(size_t position, const model::Graph& body) const {
    const auto changes_state = [](const model::Node& node) {
      return node.op.find("Assign") != std::string::npos || node.op.starts_with("ResourceScatter");
    };
    return count_operands(graph_.nodes[position]) == body.inputs.size() && depths_[position] < kMaxDepth &&
           std::ssize(graph_.nodes) < kMostNodes && std::ranges::none_of(body.nodes, changes_state);
  }

  std::string free_name(const std::string& caller, std::string name) {
    while (positions_.contains(name) || !reserved_.insert(name).second) name = text("{}/{}", caller, name);
    return name;
  }

  /// Looks through the calls, so that a result that nothing reads is not computed.
  std::string resolved(std::string tensor) const {
    for (size_t steps = 0; steps <= inlined_.size(); ++steps) {
      const Reference reference(tensor);
      const std::string node(reference.node);
      const auto call = inlined_.find(node);
      if (call != inlined_.end() && reference.port < call->second.size()) {
        tensor = call->second[reference.port];
        continue;
      }
      const auto found = reference.result.empty() ? positions_.end() : positions_.find(node);
      const Operator* entry = found != positions_.end() ? find_operator(graph_.nodes[found->second].op) : nullptr;
      return tensor_name(node, reference.port + (entry != nullptr ? entry->position_of(reference.result) : 0));
    }
    return tensor;
  }

  Library library_;
  model::Graph& graph_;
  std::unordered_map<std::string, size_t> positions_;
  std::unordered_set<std::string> reserved_;
  std::vector<int> depths_;  ///< Of calls, for each node.
  std::unordered_map<std::string, Names> inlined_;
};

}  // namespace

void inline_calls(Model& model) { Inliner(model).run(); }

std::string plain_name(std::string tensor) {
  if (tensor.ends_with(":0")) tensor.resize(tensor.size() - 2);
  return tensor;
}

model::Graph outline_of(const Model& model, const Names& mentioned) {
  model::Graph outline = model.graph;
  std::unordered_map<std::string, model::Node*> nodes;
  const Body body(model.graph);
  for (model::Node& node : outline.nodes) {
    std::erase_if(node.inputs,
                  [&](const std::string& input) { return input.starts_with('^') && !marks_branch(body, input); });
    for (std::string& input : node.inputs) input.erase(0, input.starts_with('^') ? 1 : 0);
    if (node.name.empty()) continue;
    // A signature has a name of its own for each input.
    if (node.op == "Placeholder" && node.outputs != Names{node.name}) node.inputs = node.outputs;
    node.outputs = {node.name};
    nodes.emplace(node.name, &node);
  }
  const auto note = [&](const std::string& tensor) {
    const Reference reference(tensor);
    const auto found = nodes.find(std::string(reference.node));
    if (found != nodes.end() && reference.port > 0 && std::ranges::count(found->second->outputs, tensor) == 0)
      found->second->outputs.push_back(tensor);
  };
  for (const model::Node& node : outline.nodes) std::ranges::for_each(node.inputs, note);
  std::ranges::for_each(mentioned, note);
  std::erase_if(outline.nodes,
                [](const model::Node& node) { return node.name.empty() && node.inputs == node.outputs; });
  return outline;
}

std::vector<const model::Function*> functions_of(const Model& model, const model::Node& node) {
  std::vector<const model::Function*> functions;
  for (const std::string_view callee : callees_of(node))
    if (const auto found = std::ranges::find(model.functions, callee, &model::Function::name);
        found != model.functions.end())
      functions.push_back(&*found);
  return functions;
}

bool lies_in_loop(const model::Wiring& outline, const std::string& tensor) {
  // All the operands of a node lie in one loop, so any way back will do.
  int left = 0;
  std::unordered_set<const model::Node*> seen;
  for (const model::Node* node = outline.producer(tensor); node != nullptr && seen.insert(node).second;) {
    left += plain_op(*node) == "Exit" ? 1 : plain_op(*node) == "Enter" ? -1 : 0;
    if (left < 0) return true;
    // A constant need not show where it lies.
    const model::Node* next = nullptr;
    for (const std::string& input : node->inputs)
      if (next == nullptr || next->inputs.empty()) next = outline.producer(input);
    node = next;
  }
  return false;
}

bool may_cross(const model::Wiring& outline, const std::string& tensor) {
  const model::Node* node = outline.producer(tensor);
  if (node == nullptr) return true;
  const auto has = [&](std::string_view word) { return node->op.find(word) != std::string::npos; };
  const bool gives_list = (has("TensorArray") || has("TensorList")) &&
                          std::ranges::none_of(std::array{"Gather", "Stack", "Read", "GetItem"}, has);
  const bool only_passes_on = has("Switch") || has("Exit") || is_one_of(node->op, {"Const", "Identity", "Placeholder"});
  return !gives_list && !only_passes_on && !lies_in_loop(outline, tensor);
}

void cut(model::Graph& graph, const std::vector<model::Declaration>& inputs,
         const std::vector<model::Initializer>& constants, const Names& outputs) {
  graph.outputs.clear();
  for (const std::string& name : outputs) {
    const auto is_alias = [&](const model::Node& node) { return node.name.empty() && node.outputs == Names{name}; };
    if (std::ranges::none_of(graph.nodes, is_alias))
      graph.nodes.push_back({.op = "Identity", .inputs = {name}, .outputs = {name}});
    graph.outputs.push_back({.name = name});
  }

  std::unordered_map<std::string, std::string> stand_ins;
  const auto replace = [&](const std::string& tensor, model::Node node) {
    node.name = tensor + "__given";
    std::ranges::replace(node.name, ':', '_');
    stand_ins.emplace(tensor, node.name);
    graph.nodes.push_back(std::move(node));
  };
  for (const model::Declaration& input : inputs)
    if (std::ranges::count(graph.inputs, input.name, &model::Declaration::name) == 0)
      replace(input.name, {.op = "Placeholder", .outputs = {input.name}});
  for (const auto& [name, value] : constants)
    replace(name, {.op = "Const", .attributes = {{"value", std::get<Tensor>(value)}}});
  for (model::Node& node : graph.nodes)
    for (std::string& input : node.inputs)
      if (const auto found = stand_ins.find(input); found != stand_ins.end()) input = found->second;
  graph.inputs = inputs;
}

}  // namespace eaves::tensorflow
