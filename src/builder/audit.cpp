#include "builder/audit.h"

#include "base/fail.h"

namespace eaves::builder {

void audit(Laboratory& laboratory, std::span<const Option> options, const Reporter& reporter) {
  std::vector<Trial> trials;
  for (const Option& option : options)
    if (option.backend->is_tuned())
      for (const Candidate& candidate : option.candidates) trials.push_back({&option, &candidate});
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
