#pragma once

#include "formats/tensorflow/lowering/body.h"

namespace eaves::tensorflow {

/// Whether a control input is all that ties a node, such as a constant, to a branch and its predicate.
inline bool marks_branch(const Body& body, std::string_view control) {
  const model::Node* pivot = body.find(Reference(control).node);
  if (pivot == nullptr || pivot->op != "Identity" || pivot->inputs.empty()) return false;
  const model::Node* gate = body.find(Reference(pivot->inputs[0]).node);
  return gate != nullptr && plain_op(*gate) == "Switch";
}

}  // namespace eaves::tensorflow
