#include "builder/trials/code_store.h"

#include "base/hash.h"
#include "base/parallel.h"

namespace eaves::builder {
namespace {

constexpr std::string_view kKind = "kernels";

}  // namespace

void CodeStore::inherit(const Plan& plan) {
  for (const Step& step : plan.steps) {
    if (step.code >= 0) outcomes_.emplace(step.source_key, plan.code[step.code]);
    for (const Plan& region : step.regions) inherit(region);
  }
}

std::string CodeStore::key_of(const Source& source) {
  if (std::string inherited = digest(*source.text); outcomes_.contains(inherited)) return inherited;
  const auto [fingerprint, is_new] = fingerprints_.try_emplace(source.backend);
  if (is_new) fingerprint->second = digest(source.backend->compiler_fingerprint());
  return digest(fingerprint->second + *source.text);
}

void CodeStore::compile(std::span<const Source> sources) {
  struct Job {
    Source source;
    std::string key;
    Outcome* outcome;
  };
  std::vector<Job> jobs;
  for (const Source& source : sources) {
    if (source.text->empty()) continue;
    const auto [entry, is_new] = outcomes_.try_emplace(key_of(source));
    if (!is_new) continue;
    if (const std::optional<SharedBytes> file = disk_.read(kKind, entry->first))
      entry->second = Tensor::borrow(DType::UInt8, {std::ssize(file->bytes)}, file->bytes.data()).clone();
    else
      jobs.push_back({source, entry->first, &entry->second});
  }
  if (jobs.empty()) return;

  std::mutex progress_mutex;
  int64_t done = 0;
  reporter_.progress("compiling", done, std::ssize(jobs));
  parallel_for(std::ssize(jobs), [&](int64_t index) {
    const Job& job = jobs[index];
    try {
      const Tensor code = job.source.backend->compile(*job.source.text);
      disk_.write(kKind, job.key, {code.data(), code.byte_size()});
      *job.outcome = code;
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Resource) throw;
      *job.outcome = error;
    }
    const std::scoped_lock lock(progress_mutex);
    reporter_.progress("compiling", ++done, std::ssize(jobs));
  });
}

const Tensor& CodeStore::code(const Source& source) {
  compile({&source, 1});
  const Outcome& outcome = outcomes_.at(key_of(source));
  if (const Error* error = std::get_if<Error>(&outcome)) throw *error;
  return std::get<Tensor>(outcome);
}

}  // namespace eaves::builder
