#include "formats/tensorflow/lowering/body.h"

#include <unordered_set>

#include "base/fail.h"
#include "model/prune.h"

namespace eaves::tensorflow {
namespace {

constexpr int kMaxNesting = 200;

std::string_view frame_name(const model::Node& enter) {
  const auto* name = attribute_of<std::string>(enter, "frame_name");
  return name != nullptr ? std::string_view(*name) : "";
}

}  // namespace

std::string_view plain_op(const model::Node& node) {
  return std::string_view(node.op).substr(node.op.starts_with("Ref") ? 3 : 0);
}

size_t count_operands(const model::Node& node) {
  return std::ranges::find_if(node.inputs, [](const std::string& input) { return input.starts_with('^'); }) -
         node.inputs.begin();
}

Body::Body(const model::Graph& graph) : nodes_(graph.nodes.size()) {
  for (const model::Node& node : graph.nodes)
    require(node.name.empty() || nodes_.emplace(node.name, &node).second, "two nodes are named '{}'", node.name);
  for (const model::Node& node : graph.nodes) {
    if (const model::Node* enter = enter_of(node))
      frames_[frame_name(*enter)].variables.push_back({&node, enter, find(Reference(node.inputs[1]).node)});
    if (plain_op(node) != "Switch" || count_operands(node) != 2) continue;
    const model::Node* merge = find(Reference(node.inputs[0]).node);
    const model::Node* condition = find(Reference(node.inputs[1]).node);
    if (merge != nullptr && enter_of(*merge) != nullptr && condition != nullptr && condition->op == "LoopCond")
      frames_[frame_name(*enter_of(*merge))].condition = condition;
  }
}

const model::Node* Body::find(std::string_view name) const {
  const model::Node* const* found = nodes_.find(name);
  return found != nullptr ? *found : nullptr;
}

const model::Node& Body::producer(std::string_view tensor) const {
  const model::Node* node = find(Reference(tensor).node);
  require(node != nullptr, "tensor '{}' is missing: no node has that name", tensor);
  return *node;
}

const model::Node& Body::producer(const model::Node& node, size_t input) const {
  require(input < count_operands(node), "{} has too few inputs", model::describe(node));
  return producer(node.inputs[input]);
}

/// Null unless the node is the Merge of a loop.
const model::Node* Body::enter_of(const model::Node& merge) const {
  if (plain_op(merge) != "Merge" || count_operands(merge) != 2) return nullptr;
  const model::Node* enter = find(Reference(merge.inputs[0]).node);
  const model::Node* next = find(Reference(merge.inputs[1]).node);
  const bool is_loop = next != nullptr && plain_op(*next) == "NextIteration" && count_operands(*next) == 1 &&
                       enter != nullptr && plain_op(*enter) == "Enter" && count_operands(*enter) == 1;
  return is_loop ? enter : nullptr;
}

std::pair<const Frame*, size_t> Body::frame_of(const model::Node& exit) const {
  const model::Node& merge = producer(producer(exit, 0), 0);
  const model::Node* enter = enter_of(merge);
  require(enter != nullptr && frames_.at(frame_name(*enter)).condition != nullptr, "it leaves no complete loop");
  const Frame& frame = frames_.at(frame_name(*enter));
  return {&frame, std::ranges::find(frame.variables, &merge, &LoopVariable::merge) - frame.variables.begin()};
}

std::string_view Body::predicate_of(const model::Node& gate) const {
  const model::Node* node = &producer(gate, 1);
  std::string_view tensor = gate.inputs[1];
  for (int steps = 0; node->op == "Identity" && steps < kMaxNesting; ++steps) {
    const model::Node* source = &producer(*node, 0);
    tensor = node->inputs[0];
    node = source;
  }
  return tensor;
}

/// The Switch, and its port, by which a tensor's branch is entered. Every way back from a node in a branch leads
/// through such a one, if only by a control input.
std::pair<const model::Node*, size_t> Body::gate_before(std::string_view tensor, int depth) {
  std::unordered_set<const model::Node*> seen;
  for (std::vector<std::string_view> pending{tensor}; !pending.empty();) {
    const Reference reference(pending.back());
    pending.pop_back();
    const model::Node* node = &producer(reference.node);
    if (!seen.insert(node).second) continue;
    if (plain_op(*node) == "Switch" && producer(*node, 1).op != "LoopCond") return {node, reference.port};
    if (const model::Node* enter = enter_of(*node)) {
      node = enter;
    } else if (plain_op(*node) == "Merge") {
      node = conditional_of(*node, depth + 1).gate;  // Steps over a nested conditional.
    }
    pending.insert(pending.end(), node->inputs.rbegin(), node->inputs.rend());
  }
  return {};
}

const Conditional& Body::conditional_of(const model::Node& merge, int depth) {
  if (const auto found = conditionals_.find(&merge); found != conditionals_.end()) return found->second;
  require(depth < kMaxNesting, "conditionals nest more than {} deep, or form a cycle", kMaxNesting);
  if (count_operands(merge) == 2 && enter_of(merge) == nullptr) {
    const auto [first, port] = gate_before(merge.inputs[0], depth);
    const auto [second, other_port] = gate_before(merge.inputs[1], depth);
    if (first != nullptr && second != nullptr && port + other_port == 1 &&
        predicate_of(*first) == predicate_of(*second))
      return conditionals_[&merge] = {first, predicate_of(*first), merge.inputs[other_port], merge.inputs[port]};
  }
  fail(ErrorKind::Unsupported, "it does not join the two branches of a tf.cond; choose outputs outside of loops");
}

}  // namespace eaves::tensorflow
