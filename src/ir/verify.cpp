#include <algorithm>

#include "base/fail.h"
#include "base/flat_map.h"
#include "base/hash.h"
#include "ir/sweep.h"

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

/// Stands for one use in a sum, which is the same in whatever order they come.
uint64_t mark_of(const Value* value, const Node* user) {
  return hash_combine(hash_combine(0, reinterpret_cast<uintptr_t>(value)), reinterpret_cast<uintptr_t>(user));
}

}  // namespace

void verify(const Graph& graph) {
  const Sweep sweep(graph);
  FlatSet<const Value*> defined(2 * sweep.nodes().size());
  uint64_t listed_uses = 0;
  const auto define = [&](const Value* value) {
    if (!defined.insert(value)) return;
    for (const Node* user : value->users) listed_uses += mark_of(value, user);
  };
  const auto verify_read = [&](const Value* value) {
    if (defined.contains(value)) return;
    ensure(value->constant.has_value(), "a value is defined before it is read");
    ensure(value->dtype() == value->constant->dtype() && static_dims(value->shape()) == value->constant->shape(),
           "a constant has its tensor's type");
    define(value);
  };

  std::ranges::for_each(graph.inputs(), define);
  uint64_t uses = 0;
  for (const Node* node : sweep) {
    for (const Value* input : node->inputs) {
      verify_read(input);
      uses += mark_of(input, node);
    }
    for (const Graph& region : node->regions) verify(region);
    verify_types(*node);
    for (const Value* output : node->outputs) {
      ensure(output->producer == node && !output->constant, "a result knows its producer");
      define(output);
    }
  }
  for (const Graph::Output& output : graph.outputs()) verify_read(output.value);
  ensure(uses == listed_uses, "a value lists its users");
}

}  // namespace eaves
