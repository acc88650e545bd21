// Which nodes can join a kernel: those before it, whose expressions replace its loads, and the elementwise ones after
// it, which run on its results while they are in registers. Every match here has a single output.
#pragma once

#include "plan/backend.h"

namespace eaves::cuda {

using Nodes = std::vector<const Node*>;

/// Ever larger groups that end in `last`: itself, and then with one more of the cheap nodes that nothing else reads.
std::vector<Nodes> prologues_of(const Node& last, const Site& site);

/// `nodes`, which end in `anchor`, alone and with each run of the elementwise nodes that follow.
std::vector<Match> with_epilogues(Nodes nodes, const Node& anchor, const Site& site);

/// with_epilogues() for each of prologues_of().
std::vector<Match> with_prologues_and_epilogues(const Node& anchor, const Site& site);

/// The one node of such a match that loops.
const Node& anchor_of(const Match& match);

}  // namespace eaves::cuda
