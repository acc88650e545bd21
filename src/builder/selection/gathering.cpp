#include "builder/selection/gathering.h"

#include <algorithm>
#include <mutex>

#include "base/fail.h"
#include "base/hash.h"
#include "builder/selection/schedule.h"
#include "builder/trials/dry_run.h"
#include "plan/levels.h"

namespace eaves::builder {
namespace {

constexpr std::string_view kKind = "gatherings";
constexpr int kWidth = 3;

/// The winners that a gathering leaves, unless it would cut one of them apart, or make steps wait in a ring.
std::optional<std::vector<Winner>> left_by(const Option& gathering, std::span<const Winner> winners) {
  std::vector<Winner> left;
  std::vector<const Match*> matches{&gathering.match};
  for (const Winner& winner : winners) {
    const Match& match = winner.option->match;
    const auto covered =
        std::ranges::count_if(match.nodes, [&](const Node* node) { return gathering.match.covers(node); });
    if (covered == std::ssize(match.nodes)) continue;
    if (covered > 0) return std::nullopt;
    left.push_back({winner.option, winner.candidate, winner.kernel, winner.time_us, winner.key});
    matches.push_back(&match);
  }
  return schedule(*gathering.site->graph, matches).cycle.empty() ? std::optional(std::move(left)) : std::nullopt;
}

/// Each trial is a plan of its own, but with much the same weights.
void pack_only_once(std::span<Winner> winners) {
  for (Winner& winner : winners)
    for (auto& input : winner.kernel.inputs)
      if (auto* constant = std::get_if<PackedConstant>(&input))
        constant->pack = [pack = constant->pack, once = std::make_shared<std::pair<std::once_flag, Tensor>>()] {
          std::call_once(once->first, [&] { once->second = pack(); });
          return once->second;
        };
}

/// Tries the offers in turn. `is_better` sees the winners with one more of them in.
template <class Predicate>
void admit(std::vector<Winner>& winners, std::span<const Winner> offers, const Predicate& is_better) {
  for (size_t offer = 0; offer < offers.size(); ++offer) {
    std::optional<std::vector<Winner>> with = left_by(*offers[offer].option, winners);
    if (!with) continue;
    with->push_back(offers[offer]);
    if (is_better(offer, *with)) winners = std::move(*with);
  }
}

}  // namespace

std::vector<Option> take_gatherings(std::vector<Option>& options) {
  const auto tail = std::ranges::stable_partition(options, [](const Option& each) { return !falls_apart(each.match); });
  std::vector<Option> gatherings(std::make_move_iterator(tail.begin()), std::make_move_iterator(tail.end()));
  options.erase(tail.begin(), tail.end());
  return gatherings;
}

void gather(std::vector<Winner>& winners, std::span<const Option> gatherings, const Assembly& assemble,
            const Facilities& build) {
  std::vector<const Option*> fitting;
  for (const Option& gathering : gatherings)
    if (left_by(gathering, winners)) fitting.push_back(&gathering);
  std::vector<Winner> offers = build.tuner.tune(fitting, kWidth);
  if (offers.empty()) return;

  const auto name_of = [&](const Winner& winner) { return choice_key(*winner.option, build.region) + winner.key; };
  const std::string key = digest(join(winners, " ", name_of) + join(offers, " ", name_of));
  if (const auto file = build.disk.read(kKind, key); file && file->bytes.size() == offers.size())
    return admit(winners, offers, [&](size_t offer, const auto&) { return file->bytes[offer] != std::byte{0}; });

  pack_only_once(winners);
  pack_only_once(offers);
  Workbench& bench = build.laboratory.bench_of(*winners[0].option->backend);
  const Bindings& sizes = winners[0].option->site->optimal_sizes;
  const Turn turn = build.disk.take_turn();
  std::vector<std::byte> outcome(offers.size());
  try {
    auto best = std::make_unique<DryRun>(assemble(winners), bench, sizes);
    admit(winners, offers, [&](size_t offer, std::span<const Winner> with) {
      auto rival = std::make_unique<DryRun>(assemble(with), bench, sizes);
      if (!best->is_beaten_by(rival->current(), *rival)) return false;
      best = std::move(rival);
      outcome[offer] = std::byte{1};
      return true;
    });
  } catch (const Error& error) {
    // The engine itself needs less memory than two dry runs.
    if (error.kind() == ErrorKind::Resource) return;
    throw;
  }
  build.disk.write(kKind, key, outcome);
}

}  // namespace eaves::builder
