// Loops, however the file spells them.
#pragma once

#include "formats/tensorflow/lowering/site.h"

namespace eaves::tensorflow {

/// Adds a loop's condition or body to a site, given values of that site. It may be called many times.
using Step = std::function<Results(Site& site, const Results& state)>;

/// Unrolls the loop for as long as its condition is known and `may_unroll` agrees. The rest becomes a region, as does
/// the whole of a long loop whose iterations are independent, for the passes to vectorise.
Results lower_while(Site& site, const Sources& origin, Results state, const Step& condition, const Step& body,
                    const std::function<bool()>& may_unroll);

}  // namespace eaves::tensorflow
