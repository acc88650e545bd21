// Conditionals, however the file spells them, and what loops share with them.
#pragma once

#include "formats/tensorflow/lowering/site.h"

namespace eaves::tensorflow {

/// Adds a branch's nodes to a site: the one around it, or a region inside that one.
using Branch = std::function<Results(Site& site)>;

/// `predicate` is a Bool scalar. If it is known, only its branch is lowered.
Results lower_if(Site& site, const Sources& origin, Value* predicate, const Branch& if_true, const Branch& if_false);

/// Whether a tensor counts as true, as a Bool scalar.
Value* truth_of(Site& site, Value* value);

/// A tensor, or a list as one, for passing in or out of a region.
Value* as_tensor(const Site& site, Value* value);
/// Undoes as_tensor().
Value* like(Site& site, const Value* original, Value* tensor);

/// The shape, with the sizes that the region finds at their bounds.
Shape room_for(const Graph& region, Shape shape);
/// With zeros after its elements.
Value* padded_to(Graph& graph, Value* tensor, const Shape& room);

}  // namespace eaves::tensorflow
