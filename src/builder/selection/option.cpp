#include "builder/selection/option.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/hash.h"
#include "plan/interpreted.h"

namespace eaves::builder {

Site site_of(const Draft& draft, int device, int64_t workspace_bytes) {
  Site site{.graph = &draft.graph,
            .optimal_sizes = draft.optimal_sizes,
            .views = draft.views,
            .multiply = draft.multiply,
            .workspace_bytes = workspace_bytes};
  const std::vector<Node*> nodes = draft.graph.nodes();
  for (int place = 0; place < std::ssize(nodes); ++place) {
    const Node& node = *nodes[place];
    if (draft.device.at(&node) == device && draft.is_compute(node) && !draft.stepless.contains(&node))
      site.open_nodes[&node] = place;
  }
  return site;
}

void gather_options(const Backend& backend, const Site& site, bool with_foreign, std::vector<Option>& options) {
  std::set<std::pair<const Tactic*, std::vector<const Node*>>> seen;
  for (const Node* anchor : site.graph->nodes()) {
    if (!site.is_open(anchor)) continue;
    for (const std::unique_ptr<Tactic>& tactic : backend.tactics()) {
      if (tactic->is_foreign() && !with_foreign) continue;
      for (Match& match : tactic->match(*anchor, site)) {
        if (!seen.emplace(tactic.get(), match.nodes).second) continue;
        std::vector<Candidate> candidates = tactic->candidates(match, site);
        if (candidates.empty()) continue;
        if (backend.is_tuned()) std::ranges::stable_sort(candidates, {}, &Candidate::estimated_us);
        options.push_back({&backend, &site, tactic.get(), std::move(match), std::move(candidates)});
      }
    }
  }
}

bool is_tuned(const Option& option) {
  return option.backend->is_tuned() && !runs_own_loop(*option.backend, *option.match.nodes.front());
}

std::string problem_key(const Option& option) {
  const Site& site = *option.site;
  std::string problem;
  std::unordered_map<const Value*, size_t> numbers;
  const auto number = [&](const Value* value) { return std::to_string(numbers.at(value)); };
  const auto introduce = [&](const Value* value) {
    numbers.emplace(value, numbers.size());
    problem += text("{} {}\n", to_string(value->type), value->constant ? "constant" : to_string(site.view(value)));
  };

  std::ranges::for_each(option.match.inputs, introduce);
  for (const Node* node : option.match.nodes) {
    const Multiply multiply = node->has(Trait::Contraction) ? site.multiply.at(node) : Multiply::Exact;
    problem += text("{} ({}) {} {}\n", node->primitive->name, join(node->inputs, " ", number),
                    to_string(node->attributes), static_cast<int>(multiply));
    std::ranges::for_each(node->outputs, introduce);
  }
  return digest(problem + join(option.match.outputs, " ", number));
}

std::string choice_key(const Option& option, std::string_view region) {
  const Site& site = *option.site;
  const auto place = [&](const Node* node) {
    return site.is_open(node) ? text("{}", site.open_nodes.at(node)) : "view";
  };
  const DeviceInfo& device = option.backend->info();
  return digest(text("{} {} {} {} {}", device.backend, device.architecture, region,
                     join(option.match.nodes, " ", place), problem_key(option)));
}

std::string describe(const Option& option, const Candidate& candidate) {
  std::vector<std::string> nodes;
  for (const Node* node : option.match.nodes)
    if (std::string name = eaves::describe(*node); std::ranges::find(nodes, name) == nodes.end())
      nodes.push_back(std::move(name));
  return text("{} '{}' for {}", option.tactic->name(), candidate.name, join(nodes, ", "));
}

}  // namespace eaves::builder
