#include "builder/selection/rehearsal.h"

#include <algorithm>

#include "base/hash.h"
#include "base/text.h"
#include "builder/trials/dry_run.h"

namespace eaves::builder {
namespace {

constexpr std::string_view kKind = "rehearsals";
/// Beyond this, trying every rival would take minutes, and the kernels are so long that their neighbours hardly matter.
constexpr double kLongestNetworkMicroseconds = 10'000;

/// Winners of one problem, such as the repeated blocks of a network. They have the same rivals, and change together.
using Part = std::vector<Winner*>;

std::vector<Part> parts_of(std::span<Winner> winners) {
  std::vector<Part> parts;
  const auto is_like = [](const Winner& a, const Winner& b) {
    return a.key == b.key && std::ranges::equal(a.rivals, b.rivals, {}, &Trial::key, &Trial::key);
  };
  for (Winner& winner : winners) {
    if (winner.rivals.empty()) continue;
    const auto part = std::ranges::find_if(parts, [&](const Part& other) { return is_like(*other[0], winner); });
    (part != parts.end() ? *part : parts.emplace_back()).push_back(&winner);
  }
  return parts;
}

/// A plan on its device, whose winners can give way to their rivals.
class Network {
 public:
  Network(const Plan& plan, std::span<const Winner> winners, const Facilities& build)
      : build_(build),
        backend_(*winners[0].option->backend),
        run_(plan, build.laboratory.bench_of(backend_), winners[0].option->site->optimal_sizes) {
    for (const Winner& winner : winners) {
      const std::string key = choice_key(*winner.option, build.region);
      const auto step = std::ranges::find(plan.steps, key, &Step::choice_key);
      places_[&winner] = step - plan.steps.begin();
      for (size_t i = 0; i < winner.kernel.inputs.size(); ++i)
        views_[identity_of(winner.kernel.inputs[i])] = step->inputs[i];
    }
  }

  /// Returns whether the rival has taken over.
  bool audition(const Part& part, size_t rival) {
    Trial& trial = part[0]->rivals[rival];
    if (trial.kernel.workspace_bytes != part[0]->kernel.workspace_bytes || trial.kernel.source.empty()) return false;
    DryRun::Version other{run_.current().steps, run_.current().modules};
    other.modules.push_back(backend_.device()->load(build_.laboratory.code().code({&backend_, &trial.kernel.source})));
    for (const Winner* winner : part)
      recast(other.steps[places_.at(winner)], winner->rivals[rival].kernel, static_cast<int>(other.modules.size()) - 1);
    run_.prepare(other);
    if (!run_.is_beaten_by(other, run_) || !build_.tuner.is_right(trial)) return false;
    run_.adopt(std::move(other));
    return true;
  }

 private:
  using Identity = std::pair<std::vector<const Value*>, std::string>;

  static Identity identity_of(const std::variant<const Value*, PackedConstant>& input) {
    const auto* packed = std::get_if<PackedConstant>(&input);
    return packed != nullptr ? Identity{packed->sources, packed->format}
                             : Identity{{std::get<const Value*>(input)}, ""};
  }

  void recast(Step& step, const Kernel& kernel, int code) {
    step.code = code;
    step.parameters = kernel.parameters;
    step.inputs.clear();
    for (const auto& input : kernel.inputs) {
      const auto [entry, is_new] = views_.try_emplace(identity_of(input));
      if (is_new) entry->second = run_.upload(std::get<PackedConstant>(input).pack());
      step.inputs.push_back(entry->second);
    }
  }

  const Facilities& build_;
  const Backend& backend_;
  DryRun run_;
  std::map<Identity, View> views_;
  std::unordered_map<const Winner*, size_t> places_;
};

/// For each part, 0 to keep its winner, and otherwise one more than the number of the rival to take.
std::vector<std::byte> hold_auditions(std::span<const Part> parts, std::span<const Winner> winners, const Plan& plan,
                                      const Facilities& build) {
  std::vector<std::byte> outcome(parts.size());
  std::vector<Trial*> rivals;
  for (const Part& part : parts)
    for (Trial& rival : part[0]->rivals) rivals.push_back(&rival);
  build.laboratory.compile(rivals);

  const Turn turn = build.disk.take_turn();
  Network network(plan, winners, build);
  for (size_t part = 0; part < parts.size(); ++part)
    for (size_t rival = 0; rival < parts[part][0]->rivals.size(); ++rival)
      if (network.audition(parts[part], rival)) outcome[part] = static_cast<std::byte>(rival + 1);
  return outcome;
}

}  // namespace

bool can_rehearse(std::span<const Winner> winners) {
  double total_us = 0;
  for (const Winner& winner : winners) {
    const Backend* backend = winner.option->backend;
    if (backend != winners[0].option->backend || backend->device() == nullptr || backend->device()->is_host())
      return false;
    total_us += winner.time_us;
  }
  return winners.size() > 1 && total_us <= kLongestNetworkMicroseconds;
}

void rehearse(std::span<Winner> winners, const Assembly& assemble, const Facilities& build) {
  const std::vector<Part> parts = parts_of(winners);
  if (parts.empty()) return;
  std::string cast;
  for (const Winner& winner : winners)
    cast += text("{} {} {}\n", choice_key(*winner.option, build.region), winner.key,
                 join(winner.rivals, " ", [](const Trial& rival) { return rival.key; }));

  const std::string key = digest(cast);
  std::vector<std::byte> outcome;
  if (const auto file = build.disk.read(kKind, key); file && file->bytes.size() == parts.size()) {
    outcome.assign(file->bytes.begin(), file->bytes.end());
  } else {
    try {
      outcome = hold_auditions(parts, winners, assemble(winners), build);
    } catch (const Error& error) {
      // The engine itself needs less memory than its rehearsal.
      if (error.kind() == ErrorKind::Resource) return;
      throw;
    }
    build.disk.write(kKind, key, outcome);
  }

  for (size_t part = 0; part < parts.size(); ++part) {
    if (outcome[part] == std::byte{0}) continue;
    for (Winner* winner : parts[part]) {
      Trial& rival = winner->rivals.at(std::to_integer<size_t>(outcome[part]) - 1);
      winner->candidate = rival.candidate;
      winner->kernel = std::move(rival.kernel);
      winner->key = rival.key;
      winner->time_us = build.tuner.time_of(rival);
    }
  }
}

}  // namespace eaves::builder
