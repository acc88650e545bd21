#include "plan/fusion.h"

#include <algorithm>
#include <unordered_set>

namespace eaves {
namespace {

/// Bounds the registers and the compile time of a kernel, and the number of matches.
constexpr size_t kMostNodes = 32;

/// Whether a value's producer can move into `nodes`, so that the value is never stored.
bool can_inline(const Value& value, const Nodes& nodes, const Site& site) {
  const Node* producer = value.producer;
  if (!site.is_open(producer) || holds(nodes, producer) || site.graph->is_output(&value)) return false;
  if (producer->primitive->element == nullptr || producer->has(Trait::Reduction)) return false;
  // Users that read it at different places would each compute it, and a ladder of those grows exponentially.
  return std::ranges::all_of(value.users, [&](const Node* user) {
    return holds(nodes, user) && (value.users.size() == 1 || user->has(Trait::Elementwise));
  });
}

/// The latest producer that can be inlined and that `is_wanted`, or null.
template <class Predicate>
const Node* next_producer(const Nodes& nodes, const Site& site, const Predicate& is_wanted) {
  const Node* latest = nullptr;
  for (const Node* node : nodes)
    for (const Value* input : node->inputs)
      if (can_inline(*input, nodes, site) && is_wanted(*node, *input) &&
          (latest == nullptr || site.open_nodes.at(input->producer) > site.open_nodes.at(latest)))
        latest = input->producer;
  return latest;
}

/// The most contractions on a path to `node`, as far back as residual blocks reach.
int recent_depth(const Node* node, const Node* rival, const Site& site, int patience = 12) {
  if (node == nullptr || node->inputs.empty() || patience == 0 || depends_on(*rival->output(), *node, site)) return 0;
  return (node->has(Trait::Contraction) ? 1 : 0) + recent_depth(node->inputs[0]->producer, rival, site, patience - 1);
}

/// Where two branches meet, the longer one had better take the sum: the shorter then runs beside it, not after it.
bool yields_to(const Node& anchor, const Value& other, const Site& site) {
  const Node* rival = other.producer;
  if (!site.is_open(rival) || !rival->has(Trait::Contraction) || other.users.size() > 1 ||
      site.graph->is_output(&other))
    return false;
  return other.shape() == anchor.output()->shape() &&
         recent_depth(rival, &anchor, site) > recent_depth(&anchor, rival, site);
}

/// The earliest user of `followed` that can join them, or null.
const Node* next_user(const Nodes& followed, const Site& site, const Admits& admits) {
  const Node& anchor = *followed.front();
  const auto can_read = [&](const Value* input) {
    return holds(followed, input->producer) || !(depends_on(*input, anchor, site) || yields_to(anchor, *input, site));
  };
  const Node* earliest = nullptr;
  for (const Node* node : followed)
    for (const Node* user : node->output()->users)
      if (site.is_open(user) && !holds(followed, user) && admits(*user) &&
          std::ranges::all_of(user->inputs, can_read) &&
          (earliest == nullptr || site.open_nodes.at(user) < site.open_nodes.at(earliest)))
        earliest = user;
  return earliest;
}

/// Grows `nodes` by the users that `admits` takes, and by the producers of their operands of a given shape. Smaller
/// operands are broadcast, and would be computed once for each of their copies.
std::vector<Match> grown(Nodes nodes, const Node& anchor, const Site& site, const Admits& admits, const Shape& shape,
                         const Nodes& closed) {
  const auto is_wanted = [&](const Node& user, const Value& input) {
    return !holds(closed, &user) && input.shape() == shape;
  };
  const size_t most = nodes.size() + kMostNodes;
  std::vector<Match> matches;
  for (Nodes followed{&anchor};;) {
    if (Match match = Match::of(nodes, site); match.outputs.size() == 1) matches.push_back(std::move(match));
    const Node* next = next_producer(nodes, site, is_wanted);
    if (next == nullptr) {
      next = next_user(followed, site, admits);
      followed.push_back(next);
    }
    if (next == nullptr || nodes.size() == most) return matches;
    nodes.push_back(next);
  }
}

}  // namespace

std::vector<Nodes> prologues_of(const Node& last, const Site& site) {
  std::vector<Nodes> groups{{&last}};
  while (groups.back().size() < kMostNodes) {
    // A contraction reads each weight many times, and its bias is packed.
    const Node* producer = next_producer(groups.back(), site, [](const Node& user, const Value& input) {
      return !user.has(Trait::Contraction) || &input == user.inputs[0];
    });
    if (producer == nullptr) break;
    groups.push_back(groups.back());
    groups.back().push_back(producer);
  }
  return groups;
}

std::vector<Match> with_epilogues(const Nodes& nodes, const Node& anchor, const Site& site) {
  const Shape& shape = anchor.output()->shape();
  const auto keeps_shape = [&](const Node& user) {
    return user.has(Trait::Elementwise) && user.output()->shape() == shape;
  };
  return grown(nodes, anchor, site, keeps_shape, shape, nodes);
}

std::vector<Match> closures_of(const Node& anchor, const Site& site, const Admits& admits) {
  return grown({&anchor}, anchor, site, admits, anchor.inputs[0]->shape(), {});
}

std::vector<Match> with_prologues_and_epilogues(const Node& anchor, const Site& site) {
  std::vector<Match> matches;
  for (const Nodes& prologue : prologues_of(anchor, site))
    std::ranges::move(with_epilogues(prologue, anchor, site), std::back_inserter(matches));
  return matches;
}

Nodes with_producers_of(const Value& operand, Nodes nodes, const Site& site) {
  Nodes added;
  const auto leads_to_it = [&](const Node& user, const Value& input) {
    return &input == &operand || holds(added, &user);
  };
  while (added.size() < kMostNodes) {
    const Node* producer = next_producer(nodes, site, leads_to_it);
    if (producer == nullptr) break;
    nodes.push_back(added.emplace_back(producer));
  }
  return nodes;
}

Match with_activation(const Node& anchor, const Site& site) {
  std::vector<Match> matches = with_epilogues({&anchor}, anchor, site);
  std::erase_if(matches, [&](const Match& match) {
    return std::ranges::any_of(match.nodes, [&](const Node* node) {
      const auto is_outside = [&](const Value* input) { return !match.covers(input->producer); };
      return node != &anchor && std::ranges::any_of(node->inputs, is_outside);
    });
  });
  return matches.back();
}

bool depends_on(const Value& value, const Node& ancestor, const Site& site) {
  const int earliest = site.is_open(&ancestor) ? site.open_nodes.at(&ancestor) : 0;
  std::unordered_set<const Node*> seen;
  for (Nodes waiting{value.producer}; !waiting.empty();) {
    const Node* node = waiting.back();
    waiting.pop_back();
    if (node == &ancestor) return true;
    if (node == nullptr || !seen.insert(node).second) continue;
    if (site.is_open(node) && site.open_nodes.at(node) < earliest) continue;
    for (const Value* input : node->inputs) waiting.push_back(input->producer);
  }
  return false;
}

const Node& anchor_of(const Match& match) {
  return **std::ranges::find_if(match.nodes, [](const Node* node) { return node->has(Trait::Reduction); });
}

}  // namespace eaves
