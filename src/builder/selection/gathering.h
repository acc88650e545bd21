// Options that gather steps which do not depend on each other. Alone, one nearly always beats the sum of its steps; but
// in the network those overlap anyway, and gathering makes each wait for the inputs of all.
#pragma once

#include "builder/selection/rehearsal.h"

namespace eaves::builder {

/// Moves the options that gather out of `options`.
std::vector<Option> take_gatherings(std::vector<Option>& options);

/// Puts each gathering in the place of the winners that it covers, where the whole network then runs faster.
void gather(std::vector<Winner>& winners, std::span<const Option> gatherings, const Assembly& assemble,
            const Facilities& build);

}  // namespace eaves::builder
