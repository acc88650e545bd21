#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/fail.h"
#include "ir/graph.h"

namespace eaves {
namespace {

void verify_types(const Node& node) {
  std::vector<TensorType> inferred;
  try {
    inferred = node.primitive->infer(node);
  } catch (const Error& error) {
    broken(text("{} has become invalid: {}", describe(node), error.what()));
  }
  if (!std::ranges::equal(inferred, node.outputs, {}, {}, &Value::type))
    broken(text("the results of {} are not of the types that it infers", describe(node)));
}

}  // namespace

void verify(const Graph& graph) {
  std::unordered_set<const Value*> defined(graph.inputs().begin(), graph.inputs().end());
  const auto verify_read = [&](const Value* value) {
    if (value->constant) {
      ensure(value->type == TensorType{value->constant->dtype(), to_shape(value->constant->shape())},
             "a constant has its tensor's type");
      defined.insert(value);
    }
    ensure(defined.contains(value), "a value is defined before it is read");
  };

  std::unordered_map<const Value*, std::vector<Node*>> users;
  for (Node* node : graph.nodes()) {
    for (const Value* input : node->inputs) {
      verify_read(input);
      users[input].push_back(node);
    }
    for (const Graph& region : node->regions) verify(region);
    verify_types(*node);
    for (const Value* output : node->outputs) {
      ensure(output->producer == node && !output->constant, "a result knows its producer");
      defined.insert(output);
    }
  }
  for (const Graph::Output& output : graph.outputs()) verify_read(output.value);
  for (const Value* value : defined)
    ensure(std::ranges::is_permutation(value->users, users[value]), "a value lists its users");
}

}  // namespace eaves
