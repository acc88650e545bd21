#include "builder/trials/audit.h"

#include "base/fail.h"

namespace eaves::builder {
namespace {

/// Whether another option of the same tactic adds only nodes that do not loop.
bool has_longer(const Option& option, std::span<const Option> options) {
  return std::ranges::any_of(options, [&](const Option& other) {
    const auto is_in_other = [&](const Node* node) { return other.match.covers(node); };
    const auto is_shared_or_cheap = [&](const Node* node) {
      return option.match.covers(node) || !node->has(Trait::Reduction);
    };
    return other.tactic == option.tactic && other.match.nodes.size() > option.match.nodes.size() &&
           std::ranges::all_of(option.match.nodes, is_in_other) &&
           std::ranges::all_of(other.match.nodes, is_shared_or_cheap);
  });
}

}  // namespace

void audit(Laboratory& laboratory, std::span<const Option> options, std::string_view tactic, const Reporter& reporter) {
  std::vector<Trial> trials;
  for (const Option& option : options)
    if (tactic.empty() ? is_tuned(option) : option.tactic->name() == tactic && !has_longer(option, options))
      for (const Candidate& candidate : option.candidates) trials.push_back({&option, &candidate});
  ensure(tactic.empty() || !trials.empty(), "the tactic to check offers a kernel");
  laboratory.generate(trials);

  std::unordered_set<std::string_view> seen;
  std::vector<Trial*> distinct;
  for (Trial& trial : trials)
    if (trial.failure.empty() && seen.insert(trial.key).second) distinct.push_back(&trial);
  laboratory.compile(distinct);

  std::map<const Option*, std::vector<Trial*>> runnable;
  for (Trial* trial : distinct)
    if (trial->failure.empty() && trial->option->backend->device()) runnable[trial->option].push_back(trial);
  int64_t done = 0;
  for (const auto& [option, group] : runnable) {
    Rig rig = laboratory.rig_for(group, Coverage::Whole);
    for (Trial* trial : group)
      laboratory.attempt(*trial, [&] { trial->failure = rig.check(trial->kernel).value_or(""); });
    reporter.progress("checking", ++done, std::ssize(runnable));
  }

  std::vector<std::string> failures;
  for (const Trial& trial : trials)
    if (!trial.failure.empty())
      failures.push_back(text("{}: {}", describe(*trial.option, *trial.candidate), trial.failure));
  if (!failures.empty())
    fail(ErrorKind::Internal, "{} of {} candidates failed:\n  {}", failures.size(), trials.size(),
         join(failures, "\n  "));
  reporter.debug(text("all {} distinct candidates passed", distinct.size()));
}

}  // namespace eaves::builder
