#include "builder/selection/selection.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "base/fail.h"
#include "builder/selection/cover.h"
#include "builder/selection/schedule.h"

namespace eaves::builder {
namespace {

constexpr double kRuledOut = std::numeric_limits<double>::infinity();

/// A library must win by this much, since an engine that calls it loads more slowly, and only where it is installed.
constexpr double kForeignHandicap = 1.05;

struct Effort {
  int width;        ///< The candidates to time for each option.
  int budget;       ///< The kernels that a small network may use up in exploring. The first cover is never cut short.
  double optimism;  ///< How much better than its estimate another tactic is hoped to be.
};

constexpr std::array<Effort, 4> kEfforts = {{{1, 0, 1}, {4, 150, 0.9}, {12, 700, 0.85}, {32, 1500, 0.7}}};

std::vector<const Node*> open_nodes(std::span<const Site> sites) {
  std::vector<const Node*> open;
  for (const Node* node : sites[0].graph->nodes())
    if (std::ranges::any_of(sites, [&](const Site& site) { return site.is_open(node); })) open.push_back(node);
  return open;
}

class Selection {
 public:
  using Cover = std::vector<int>;  ///< Into the options.

  Selection(std::span<const Site> sites, std::span<const Option> options, Tuner& tuner, const Effort& effort)
      : graph_(*sites[0].graph),
        nodes_(open_nodes(sites)),
        options_(options),
        tuner_(tuner),
        effort_(effort),
        entries_(options.size()) {
    std::unordered_map<const Node*, int> items;
    for (int item = 0; item < std::ssize(nodes_); ++item) items[nodes_[item]] = item;
    for (const Option& option : options) {
      Tile& tile = tiles_.emplace_back();
      for (const Node* node : option.match.nodes)
        if (items.contains(node)) tile.items.push_back(items.at(node));
    }
  }

  std::vector<Winner> run(int rounds) {
    Cover best = first_cover();
    const int first_cost = kernels_spent_;
    const int budget = std::max(effort_.budget, first_cost + first_cost / 3);
    for (int round = 0; round < rounds && explore(best, budget - kernels_spent_); ++round) improve(best);
    if (try_foreign_options()) {
      explore(best, budget);  // What a library cannot fuse needs kernels of its own.
      improve(best);
    }

    std::vector<Winner> winners;
    for (const int option : best) winners.push_back(std::move(*entries_[option].winner));
    return winners;
  }

 private:
  struct Entry {
    bool is_tried = false;
    std::optional<Winner> winner;
  };

  bool awaits_timing(int option) const {
    return options_[option].tactic->is_foreign() && tuner_.times(options_[option]);
  }
  double estimated_us(int option) const {
    return awaits_timing(option) ? kRuledOut : options_[option].candidates.front().estimated_us;
  }
  double measured_us(int option) const {
    if (!entries_[option].winner) return kRuledOut;
    return entries_[option].winner->time_us * (options_[option].tactic->is_foreign() ? kForeignHandicap : 1);
  }

  double total_us(const Cover& cover) const {
    double total = 0;
    for (const int option : cover) total += measured_us(option);
    return total;
  }

  /// The cheapest cover whose matches do not wait for each other in a ring.
  template <class Cost>
  std::optional<Cover> solve(const Cost& cost_of) {
    for (int option = 0; option < std::ssize(tiles_); ++option) tiles_[option].cost = cost_of(option);
    while (true) {
      std::optional<Cover> cover = cheapest_cover(static_cast<int>(nodes_.size()), tiles_);
      if (!cover) return cover;
      std::vector<const Match*> matches;
      for (const int option : *cover) matches.push_back(&options_[option].match);
      std::vector<int> cycle = schedule(graph_, matches).cycle;
      if (cycle.empty()) return cover;
      // Single nodes alone make no ring. Of the rest, the smallest has the least to lose.
      std::erase_if(cycle, [&](int match) { return matches[match]->nodes.size() == 1; });
      const int smallest = std::ranges::min(cycle, {}, [&](int match) { return matches[match]->nodes.size(); });
      tiles_[(*cover)[smallest]].cost = kRuledOut;
    }
  }

  /// The best cover by estimates, of options that work.
  Cover first_cover() {
    while (true) {
      const std::optional<Cover> cover = solve([&](int option) {
        return entries_[option].is_tried && !entries_[option].winner ? kRuledOut : estimated_us(option);
      });
      if (!cover) give_up();
      try_options(untried(*cover), effort_.width);
      if (total_us(*cover) < kRuledOut) return *cover;
    }
  }

  void improve(Cover& best) {
    const std::optional<Cover> cover = solve([&](int option) { return measured_us(option); });
    if (cover && total_us(*cover) < total_us(best)) best = *cover;
  }

  /// Returns false if there are none.
  bool try_foreign_options() {
    std::vector<int> foreign;
    for (int option = 0; option < std::ssize(options_); ++option)
      if (awaits_timing(option)) foreign.push_back(option);
    try_options(foreign, effort_.width);
    return !foreign.empty();
  }

  /// Tries the options that might improve on `best`. Returns false if there are none, or no kernels to spare.
  bool explore(const Cover& best, int budget) {
    std::vector<int> holders(nodes_.size());
    for (const int option : best)
      for (const int item : tiles_[option].items) holders[item] = option;
    const std::optional<Cover> cover =
        solve([&](int option) { return entries_[option].is_tried ? measured_us(option) : hoped_us(option, holders); });
    const std::vector<int> fresh = cover ? untried(*cover) : std::vector<int>();
    if (fresh.empty() || budget <= 0) return false;

    int width = effort_.width;
    while (width > 1 && kernels_needed(fresh, width) > budget) --width;
    try_options(fresh, width);
    return true;
  }

  /// An estimate, corrected by how the options that now hold its nodes fared against theirs.
  double hoped_us(int option, std::span<const int> holders) const {
    if (!tuner_.times(options_[option])) return estimated_us(option);
    std::vector<int> rivals;
    for (const int item : tiles_[option].items)
      if (std::ranges::find(rivals, holders[item]) == rivals.end()) rivals.push_back(holders[item]);
    double estimated = 0;
    for (const int rival : rivals) estimated += estimated_us(rival);
    const double ratio = estimated > 0 ? total_us(rivals) / estimated : 1;

    // A tactic's cost model errs alike on alike problems, whereas another's may not share the error.
    const int main_rival = std::ranges::max(rivals, {}, [&](int rival) { return measured_us(rival); });
    if (options_[main_rival].tactic == options_[option].tactic) return estimated_us(option) * ratio;
    return estimated_us(option) * std::min(ratio, std::sqrt(ratio)) * effort_.optimism;
  }

  std::vector<int> untried(Cover cover) const {
    std::erase_if(cover, [&](int option) { return entries_[option].is_tried; });
    return cover;
  }

  /// Repeated blocks count once. What the cache holds counts too, so that it does not change the choices.
  int kernels_needed(std::span<const int> options, int width) const {
    std::set<std::pair<const Tactic*, std::string>> problems;
    int kernels = 0;
    for (const int index : options) {
      const Option& option = options_[index];
      if (tuner_.times(option) && problems.emplace(option.tactic, problem_key(option)).second)
        kernels += std::min(width, static_cast<int>(option.candidates.size()));
    }
    return kernels;
  }

  void try_options(std::span<const int> indices, int width) {
    kernels_spent_ += kernels_needed(indices, width);
    std::vector<const Option*> options;
    for (const int index : indices) {
      entries_[index].is_tried = true;
      options.push_back(&options_[index]);
    }
    for (Winner& winner : tuner_.tune(options, width))
      entries_[winner.option - options_.data()].winner = std::move(winner);
  }

  [[noreturn]] void give_up() const {
    std::vector<bool> has_own_option(nodes_.size());
    for (const Tile& tile : tiles_)
      if (tile.items.size() == 1 && tile.cost < kRuledOut) has_own_option[tile.items[0]] = true;
    const bool any_failed =
        std::ranges::any_of(entries_, [](const Entry& entry) { return entry.is_tried && !entry.winner; });
    const auto stranded = std::find(has_own_option.begin(), has_own_option.end(), false) - has_own_option.begin();
    fail(ErrorKind::Internal, "{} for {}; --device reference can run the model meanwhile",
         any_failed ? "no kernel works (see the warnings)" : "no tactic offers a kernel",
         eaves::describe(*nodes_.at(stranded)));
  }

  const Graph& graph_;
  std::vector<const Node*> nodes_;
  std::span<const Option> options_;
  Tuner& tuner_;
  Effort effort_;
  std::vector<Entry> entries_;  ///< By option, as the tiles are.
  std::vector<Tile> tiles_;
  int kernels_spent_ = 0;
};

void collect_choices(const Plan& plan, std::unordered_map<std::string, const Step*>& choices) {
  for (const Step& step : plan.steps) {
    choices[step.choice_key] = &step;
    for (const Plan& region : step.regions) collect_choices(region, choices);
  }
}

}  // namespace

std::vector<Winner> select(std::span<const Site> sites, std::span<const Option> options, Tuner& tuner, int effort) {
  return Selection(sites, options, tuner, kEfforts.at(effort)).run(effort);
}

void keep_choices_of(const Plan& plan, std::string_view region, std::span<const Site> sites,
                     std::vector<Option>& options) {
  std::unordered_map<std::string, const Step*> choices;
  collect_choices(plan, choices);

  std::unordered_set<const Node*> covered;
  for (Option& option : options) {
    const auto choice = choices.find(choice_key(option, region));
    const Step* step =
        choice != choices.end() && choice->second->tactic == option.tactic->name() ? choice->second : nullptr;
    std::erase_if(option.candidates,
                  [&](const Candidate& candidate) { return step == nullptr || candidate.name != step->candidate; });
    if (option.candidates.empty()) continue;
    option.candidates.front().estimated_us = step->time_us;
    covered.insert(option.match.nodes.begin(), option.match.nodes.end());
  }
  std::erase_if(options, [](const Option& option) { return option.candidates.empty(); });

  for (const Node* node : open_nodes(sites))
    if (!covered.contains(node))
      fail(ErrorKind::BadInput,
           "the engine given to --tactics-from has no choice that fits {}; it must come from the same model, shapes, "
           "precision, kind of GPU and release of eaves",
           eaves::describe(*node));
}

}  // namespace eaves::builder
