// Conditionals and loops, however the file spells them. What is known while lowering is decided then.
#pragma once

#include "formats/tensorflow/lowering/site.h"

namespace eaves::tensorflow {

/// Adds a branch's nodes to a site: the one around it, or a region inside that one.
using Branch = std::function<Results(Site& site)>;

/// `predicate` is a Bool scalar.
Results lower_if(Site& site, const Sources& origin, Value* predicate, const Branch& if_true, const Branch& if_false);

/// The same for a loop's condition or body, given values of that site. It may be called many times.
using Step = std::function<Results(Site& site, const Results& state)>;

/// Unrolls the loop for as long as its condition is known and `may_unroll` agrees. The rest becomes a region.
Results lower_while(Site& site, const Sources& origin, Results state, const Step& condition, const Step& body,
                    const std::function<bool()>& may_unroll);

/// Whether a tensor counts as true, as a Bool scalar.
Value* truth_of(Site& site, Value* value);

}  // namespace eaves::tensorflow
