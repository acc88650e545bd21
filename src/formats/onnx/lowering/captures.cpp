#include "formats/onnx/lowering/captures.h"

#include <algorithm>

#include "formats/common/size_arithmetic.h"
#include "formats/onnx/lowering/scope.h"
#include "model/prune.h"
#include "ops/compose.h"
#include "ops/elementwise.h"

namespace eaves::onnx {

Captures::Captures(const Call& call)
    : scope_(&call.scope()), names_(model::tensors_read({.attributes = call.node().attributes})) {
  for (const std::string& name : names_) pass(scope_->find(name));
  pass(scope_->trip());
}

void Captures::pass(Value* value) {
  if (value == nullptr) return;  // A function's input that the caller left out.
  if (const Collection* collection = scope_->collection_of(value)) {
    for (Value* item : collection->items) pass(item);
    pass(collection->stack);
  } else if (!value->constant && !ops::known_elements(*value) && !formats::uniform_element(*value) &&
             std::ranges::count(arguments_, value) == 0) {
    arguments_.push_back(value);
  }
}

void Captures::bind(Scope& region, std::span<Value* const> inputs) const {
  for (const std::string& name : names_) region.bind(name, inside(region, inputs, scope_->find(name)));
  Value* outer = inside(region, inputs, scope_->trip());
  if (outer == nullptr) return;
  const auto nest = [](const Expr& major, const Expr& minor) { return major * (kMaxSize + 2) + minor; };
  region.set_trip(region.trip() != nullptr ? ops::map(region.graph(), nest, outer, region.trip()) : outer);
}

Value* Captures::inside(Scope& region, std::span<Value* const> inputs, const Value* value) const {
  if (value == nullptr) return nullptr;
  if (const Collection* collection = scope_->collection_of(value)) {
    Collection copy = *collection;
    for (Value*& item : copy.items) item = inside(region, inputs, item);
    copy.stack = inside(region, inputs, copy.stack);
    return region.collect(std::move(copy));
  }
  if (value->constant) return region.graph().add_constant(*value->constant, value->name);
  if (const auto passed = std::ranges::find(arguments_, value); passed != arguments_.end())
    return inputs[passed - arguments_.begin()];
  // Shape arithmetic must stay readable inside, so what is known is made there again.
  if (const std::optional<Expr> element = formats::uniform_element(*value))
    return ops::generate(region.graph(), value->shape(), *element);
  return ops::sizes(region.graph(), value->dtype(), evaluate(value->shape(), {}), ops::known_elements(*value).value());
}

}  // namespace eaves::onnx
