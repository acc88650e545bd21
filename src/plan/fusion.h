// Which nodes can join a kernel: those before it, whose expressions replace its loads, and the elementwise ones after
// it, which run on its results while they are in registers. Every match here has a single output.
#pragma once

#include <algorithm>

#include "plan/backend.h"

namespace eaves {

using Nodes = std::vector<const Node*>;
using Admits = std::function<bool(const Node&)>;

inline bool holds(const Nodes& nodes, const Node* node) { return std::ranges::find(nodes, node) != nodes.end(); }

/// Ever larger groups that end in `last`: itself, and then with one more of the cheap nodes that nothing else reads.
std::vector<Nodes> prologues_of(const Node& last, const Site& site);

/// `nodes`, which end in `anchor`, alone and with each run of the elementwise nodes that follow.
std::vector<Match> with_epilogues(const Nodes& nodes, const Node& anchor, const Site& site);

/// with_epilogues() for each of prologues_of().
std::vector<Match> with_prologues_and_epilogues(const Node& anchor, const Site& site);

/// `anchor` with ever more of the nodes after it that `admits` takes, and of the cheap ones that feed only those.
std::vector<Match> closures_of(const Node& anchor, const Site& site, const Admits& admits);

/// `nodes`, and before them all the cheap ones that compute nothing but `operand`.
Nodes with_producers_of(const Value& operand, Nodes nodes, const Site& site);

/// `anchor`, and the longest run after it that is a function of its result alone and has one result itself.
Match with_activation(const Node& anchor, const Site& site);

/// Whether `ancestor` lies on a path to `value`.
bool depends_on(const Value& value, const Node& ancestor, const Site& site);

/// The first node of a match that loops.
const Node& anchor_of(const Match& match);

}  // namespace eaves
