// A heat is the candidates of one option that are tried together.
#include "builder/trials/tuner.h"

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "base/hash.h"
#include "ops/custom.h"

namespace eaves::builder {
namespace {

constexpr std::string_view kKind = "timings";

/// The clock drifts by about this factor, so candidates this close to the best are timed against it again.
constexpr double kCloseCall = 1.1;
constexpr size_t kMostFinalists = 3;
constexpr int kRunOffRounds = 2;

/// Cold weights and other neighbours have been seen to overturn a lead of this factor.
constexpr double kWithinReach = 1.25;
constexpr size_t kMostRivals = 4;

std::vector<std::span<Trial>> heats_of(std::span<Trial> trials) {
  std::vector<std::span<Trial>> heats;
  while (!trials.empty()) {
    const auto length =
        std::ranges::find_if(trials, [&](const Trial& trial) { return trial.option != trials[0].option; }) -
        trials.begin();
    heats.push_back(trials.first(length));
    trials = trials.subspan(length);
  }
  return heats;
}

}  // namespace

Tuner::Method Tuner::method_for(const Option& option) const {
  return is_tuned(option) && option.backend->device() ? method_ : Method::Compile;
}

Tuner::Record& Tuner::record_of(const Trial& trial) {
  const auto [entry, is_new] = records_.try_emplace(trial.key);
  if (is_new)
    if (const auto file = disk_.read(kKind, trial.key); file && file->bytes.size() == sizeof(Record))
      std::memcpy(&entry->second, file->bytes.data(), sizeof(Record));
  if (const std::string& proven = trial.option->proven_source; !proven.empty() && proven == digest(trial.kernel.source))
    entry->second.verdict = Record::Verdict::Right;
  return entry->second;
}

void Tuner::store(const Trial& trial) { disk_.write(kKind, trial.key, std::as_bytes(std::span(&record_of(trial), 1))); }

std::vector<Winner> Tuner::tune(std::span<const Option* const> options, int width) {
  std::vector<Winner> winners;
  std::unordered_set<const Option*> settled;
  for (size_t heat = 0;; ++heat) {
    std::vector<Trial> trials;
    for (const Option* option : options) {
      if (settled.contains(option)) continue;
      const size_t count = times(*option) ? width : 1;
      for (size_t i = heat * count; i < std::min((heat + 1) * count, option->candidates.size()); ++i)
        trials.push_back({option, &option->candidates[i]});
    }
    if (trials.empty()) return winners;
    for (Winner& winner : run_heats(trials)) settled.insert(winners.emplace_back(std::move(winner)).option);
  }
}

std::vector<Winner> Tuner::run_heats(std::span<Trial> trials) {
  laboratory_.generate(trials);
  const std::vector<std::span<Trial>> heats = heats_of(trials);

  std::vector<Trial*> wanted;
  for (const std::span<Trial> heat : heats)
    if (const std::vector<Trial*> ranked = contenders(heat);
        method_for(*heat[0].option) == Method::Compile || !is_decided(ranked))
      wanted.insert(wanted.end(), ranked.begin(), ranked.end());
  laboratory_.compile(wanted);

  const auto is_timed_on_gpu = [&](const Trial* trial) {
    return times(*trial->option) && !trial->option->backend->device()->is_host();
  };
  const Turn turn = std::ranges::any_of(wanted, is_timed_on_gpu) ? disk_.take_turn() : Turn("", reporter_);
  std::vector<Winner> winners;
  for (int64_t done = 0; done < std::ssize(heats); ++done) {
    const std::span<Trial> heat = heats[done];
    const Option& option = *heat[0].option;
    // An identical option may have been measured since.
    if (method_for(option) != Method::Compile && !is_decided(contenders(heat))) {
      reporter_.progress("timing", done, std::ssize(heats));
      measure(heat);
    }
    warn_of_failures(heat);
    if (const std::vector<Trial*> ranked = contenders(heat); !ranked.empty()) {
      Trial& best = *ranked.front();
      const double time_us = times(option) ? record_of(best).time_us : best.candidate->estimated_us;
      Winner& winner = winners.emplace_back(Winner{&option, best.candidate, std::move(best.kernel), time_us, best.key});
      for (Trial* rival : std::span(ranked).subspan(1))
        if (times(option) && winner.rivals.size() < kMostRivals && time_of(*rival) < kWithinReach * time_us)
          winner.rivals.push_back(std::move(*rival));
    }
  }
  if (!wanted.empty() && method_ != Method::Compile) reporter_.progress("timing", std::ssize(heats), std::ssize(heats));
  return winners;
}

/// The trials that have not failed: those not yet timed first, then the fastest.
std::vector<Trial*> Tuner::contenders(std::span<Trial> heat) {
  const Option& option = *heat[0].option;
  std::vector<Trial*> ranked;
  for (Trial& trial : heat) {
    if (trial.failure.empty() && method_for(option) != Method::Compile) {
      if (dropped_.contains(trial.key)) continue;
      if (record_of(trial).verdict == Record::Verdict::Wrong)
        trial.failure = "it gave wrong results in an earlier build";
    }
    if (trial.failure.empty()) ranked.push_back(&trial);
  }
  if (times(option))
    std::ranges::stable_sort(ranked, {}, [&](const Trial* trial) { return record_of(*trial).time_us; });
  return ranked;
}

bool Tuner::is_decided(std::span<Trial* const> ranked) {
  if (ranked.empty()) return true;
  const Record& best = record_of(*ranked[0]);
  return best.verdict == Record::Verdict::Right && (best.time_us >= 0 || !times(*ranked[0]->option));
}

void Tuner::measure(std::span<Trial> heat) {
  Rig rig = laboratory_.rig_for(contenders(heat), Coverage::Samples);
  if (times(*heat[0].option)) time_untimed(rig, heat);
  for (std::vector<Trial*> ranked = contenders(heat); !is_decided(ranked); ranked = contenders(heat))
    check(rig, *ranked.front());
}

void Tuner::check(Rig& rig, Trial& trial) {
  laboratory_.attempt(trial, [&] {
    trial.failure = rig.check(trial.kernel).value_or("");
    record_of(trial).verdict = trial.failure.empty() ? Record::Verdict::Right : Record::Verdict::Wrong;
    store(trial);
  });
}

bool Tuner::is_right(Trial& rival) {
  if (record_of(rival).verdict == Record::Verdict::Unchecked) {
    Rig rig = laboratory_.rig_for(std::array{&rival}, Coverage::Samples);
    check(rig, rival);
    warn_of_failures({&rival, 1});
  }
  return record_of(rival).verdict == Record::Verdict::Right;
}

void Tuner::time_untimed(Rig& rig, std::span<Trial> heat) {
  std::vector<Trial*> untimed = contenders(heat);
  std::erase_if(untimed, [&](const Trial* trial) { return record_of(*trial).time_us >= 0; });
  if (untimed.empty()) return;
  for (Trial* trial : untimed)
    laboratory_.attempt(*trial, [&] { record_of(*trial).time_us = rig.time(trial->kernel); });
  run_off(rig, contenders(heat));

  for (const Trial* trial : contenders(heat)) {
    store(*trial);
    reporter_.debug(text("{:9.2f} us, estimated {:9.2f}: {}", record_of(*trial).time_us, trial->candidate->estimated_us,
                         describe(*trial->option, *trial->candidate)));
  }
}

/// Times the leaders in turns, and ranks them anew without changing the best time, which others compare with.
void Tuner::run_off(Rig& rig, std::span<Trial* const> ranked) {
  if (ranked.empty()) return;
  const double best_us = record_of(*ranked[0]).time_us;
  size_t count = 1;
  while (count < std::min(ranked.size(), kMostFinalists) && record_of(*ranked[count]).time_us < kCloseCall * best_us)
    ++count;
  if (count == 1) return;

  std::vector<double> again(count, std::numeric_limits<double>::infinity());
  for (int round = 0; round < kRunOffRounds; ++round)
    for (size_t i = 0; i < count; ++i)
      laboratory_.attempt(*ranked[i], [&] { again[i] = std::min(again[i], rig.time(ranked[i]->kernel)); });
  const double fastest = std::ranges::min(again);
  for (size_t i = 0; i < count; ++i)
    if (ranked[i]->failure.empty() && fastest > 0) record_of(*ranked[i]).time_us = best_us * (again[i] / fastest);
}

void Tuner::warn_of_failures(std::span<const Trial> heat) {
  // Nothing else can stand in for the user's own kernel.
  if (const Node& node = *heat[0].option->match.nodes[0]; node.is(ops::kCustom) && !heat[0].failure.empty())
    fail(ErrorKind::BadInput, "{}: {}", describe(node), heat[0].failure);
  for (const Trial& trial : heat)
    if (!trial.failure.empty() && (trial.key.empty() || dropped_.insert(trial.key).second))
      reporter_.warn(text("dropped {}: {}", describe(*trial.option, *trial.candidate), trial.failure));
}

}  // namespace eaves::builder
