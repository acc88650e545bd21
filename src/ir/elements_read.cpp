#include "ir/elements_read.h"

#include <algorithm>
#include <utility>

namespace eaves {
namespace {

thread_local ElementsRead* innermost = nullptr;

}  // namespace

ElementsRead::ElementsRead() : outer_(std::exchange(innermost, this)) {}
ElementsRead::~ElementsRead() { innermost = outer_; }

void ElementsRead::note(const Tensor& constant) {
  if (innermost != nullptr) innermost->elements_.insert(constant.data());
}

void ElementsRead::unname_in(Graph& graph) const {
  const auto unname = [&](Value* value) {
    if (value->constant && elements_.contains(value->constant->data())) value->name.clear();
  };
  for (Node* node : graph.nodes()) {
    std::ranges::for_each(node->inputs, unname);
    for (Graph& region : node->regions) unname_in(region);
  }
  for (const Graph::Output& output : graph.outputs()) unname(output.value);
}

}  // namespace eaves
