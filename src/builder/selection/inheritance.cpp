#include "builder/selection/inheritance.h"

#include <algorithm>

#include "base/hash.h"
#include "base/text.h"
#include "plan/levels.h"

namespace eaves::builder {
namespace {

/// Steps by their tactic and one of their keys.
using Precedents = std::map<std::pair<std::string_view, std::string_view>, const Step*>;

void collect(const Plan& plan, std::string Step::* key, Precedents& precedents) {
  for (const Step& step : plan.steps) {
    precedents[{step.tactic, step.*key}] = &step;
    for (const Plan& region : step.regions) collect(region, key, precedents);
  }
}

class Heirs {
 public:
  explicit Heirs(const Plan& plan) : plan_(plan) {}

  /// Narrows each option that has a step's key to that step's candidate, unless its nodes are spoken for.
  void seek(std::span<Option* const> options, std::string Step::* key,
            const std::function<std::string(const Option&)>& key_of) {
    Precedents precedents;
    collect(plan_, key, precedents);
    for (Option* option : options) {
      if (overlaps(*option)) continue;
      const std::string own = key_of(*option);
      const auto found = precedents.find({option->tactic->name(), own});
      if (found == precedents.end()) continue;
      const Step& step = *found->second;
      const auto candidate = std::ranges::find(option->candidates, step.candidate, &Candidate::name);
      if (candidate == option->candidates.end()) continue;
      option->candidates = {Candidate{step.candidate, step.time_us, candidate->generate}};
      if (plan_.checked && key == &Step::choice_key) option->proven_source = step.source_key;
      heirs_.insert(option);
      for (const Node* node : option->match.nodes)
        if (option->site->is_open(node)) covered_.insert(node);
    }
  }

  bool includes(const Option& option) const { return heirs_.contains(&option); }
  bool overlaps(const Option& option) const {
    return std::ranges::any_of(option.match.nodes, [&](const Node* node) { return covered_.contains(node); });
  }

 private:
  const Plan& plan_;
  std::unordered_set<const Option*> heirs_;
  std::unordered_set<const Node*> covered_;
};

}  // namespace

std::string kin_key(const Option& option) {
  const auto outline = [](const Node* node) {
    return text("{} {} {}", node->primitive->name, to_string(node->output()->type),
                node->sources.empty() ? "" : node->sources.front()->name);
  };
  return digest(option.backend->info().backend + join(option.match.nodes, "\n", outline));
}

void inherit_choices(const Plan& plan, std::string_view region, std::vector<Option>& options,
                     const Reporter& reporter) {
  std::vector<Option*> largest_first;
  for (Option& option : options) largest_first.push_back(&option);
  std::ranges::stable_sort(largest_first, std::greater(),
                           [](const Option* option) { return option->match.nodes.size(); });
  Heirs heirs(plan);
  heirs.seek(largest_first, &Step::choice_key, [&](const Option& option) { return choice_key(option, region); });
  heirs.seek(largest_first, &Step::kin_key, kin_key);

  std::vector<Option> kept;
  const Node* newcomer = nullptr;
  for (Option& option : options) {
    // Only a timing may choose a library, or gather independent steps into one launch.
    const bool is_new = !heirs.overlaps(option) && !option.tactic->is_foreign() && !falls_apart(option.match);
    if (is_new && newcomer == nullptr) newcomer = option.match.nodes.front();
    if (is_new || heirs.includes(option)) kept.push_back(std::move(option));
  }
  options = std::move(kept);
  if (newcomer != nullptr)
    reporter.notice(
        text("the new weights change what is computed, first at {}; the kernels there are not tuned, which "
             "`eaves build` on the new engine would mend",
             describe(*newcomer)));
}

}  // namespace eaves::builder
