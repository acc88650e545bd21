#include "builder/trials/laboratory.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/hash.h"
#include "base/parallel.h"
#include "builder/conditions.h"

namespace eaves::builder {
namespace {

/// Changes whenever timings or verdicts are arrived at differently, so that cached ones are not mixed with new ones.
constexpr int kMethodVersion = 2;

std::string describe_input(const std::variant<const Value*, PackedConstant>& input, const Match& match) {
  const auto place = [&](const Value* value) {
    return std::to_string(std::ranges::find(match.inputs, value) - match.inputs.begin());
  };
  if (const auto* constant = std::get_if<PackedConstant>(&input))
    return text("{} of {}", constant->format, join(constant->sources, " ", place));
  return place(std::get<const Value*>(input));
}

/// As a part of a concatenation does, whose other parts are smaller at these sizes.
bool overlaps_itself(const View& view, const Bindings& sizes) {
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (size_t axis = 0; axis < view.shape.size(); ++axis)
    axes.emplace_back(std::abs(evaluate(view.strides[axis], sizes)), evaluate(view.shape[axis], sizes));
  std::ranges::sort(axes);
  int64_t reach = 0;
  bool overlaps = false;
  for (const auto& [stride, size] : axes) {
    if (size == 0) return false;
    overlaps |= size > 1 && stride <= reach;
    reach += stride * (size - 1);
  }
  return overlaps;
}

}  // namespace

Laboratory::Laboratory(DiskCache& disk, const TrialSizes& sizes, const Reporter& reporter)
    : code_(disk, reporter), sizes_{sizes.optimal} {
  if (sizes.smallest != sizes.optimal) sizes_.push_back(sizes.smallest);
}

void Laboratory::generate(std::span<Trial> trials) {
  parallel_for(std::ssize(trials), [&](int64_t index) {
    Trial& trial = trials[index];
    try {
      trial.kernel = trial.candidate->generate();
      if (trial.kernel.workspace_bytes > trial.option->site->workspace_bytes)
        trial.failure = text("it needs a --workspace of {}", describe_bytes(trial.kernel.workspace_bytes));
    } catch (const Error& error) {
      trial.failure = error.what();
    }
  });

  std::string sizes;
  for (const auto& [name, size] : sizes_.front()) sizes += text("{}={},{} ", name, size, sizes_.back().at(name));
  const Option* option = nullptr;
  std::string problem;
  for (Trial& trial : trials) {
    if (!is_tuned(*trial.option)) continue;
    if (std::exchange(option, trial.option) != trial.option) problem = problem_key(*option);
    const Kernel& kernel = trial.kernel;
    trial.key =
        digest(text("{}\n{}\n{}\n{}\n{}\n{}\n{}\n{}", kMethodVersion, option->backend->info().name, problem, sizes,
                    code_.key_of({option->backend, &kernel.source}), to_string(kernel.parameters),
                    join(kernel.inputs, ", ", [&](const auto& input) { return describe_input(input, option->match); }),
                    kernel.graph ? to_string(*kernel.graph) : ""));
  }
}

void Laboratory::compile(std::span<Trial* const> trials) {
  std::vector<CodeStore::Source> sources;
  for (const Trial* trial : trials) sources.push_back({trial->option->backend, &trial->kernel.source});
  code_.compile(sources);
  for (size_t i = 0; i < trials.size(); ++i) {
    try {
      if (!sources[i].text->empty()) code_.code(sources[i]);
    } catch (const Error& error) {
      trials[i]->failure = error.what();
    }
  }
  for (auto& [backend, bench] : benches_) bench.let_cool();
}

Rig Laboratory::rig_for(std::span<Trial* const> trials, Coverage coverage) {
  const Option& option = *trials.front()->option;
  std::vector<const Kernel*> kernels;
  for (const Trial* trial : trials) kernels.push_back(&trial->kernel);
  std::vector<Bindings> fitting = sizes_;
  std::erase_if(fitting, [&](const Bindings& sizes) {
    const auto is_garbled = [&](const Value* result) { return overlaps_itself(option.site->view(result), sizes); };
    return !sizes_fit(option.match, sizes) || std::ranges::any_of(option.match.outputs, is_garbled);
  });
  if (fitting.empty()) fitting = {sizes_.front()};
  return {bench_of(*option.backend), code_, option, kernels, fitting, coverage};
}

void Laboratory::attempt(Trial& trial, const std::function<void()>& work) {
  try {
    work();
    return;
  } catch (const Error& error) {
    // What the machine lacks is no fault of the candidate's, and the next would meet it too.
    if (error.kind() == ErrorKind::Cancelled || error.kind() == ErrorKind::Resource) throw;
    trial.failure = error.what();
  }
  const Workbench& bench = bench_of(*trial.option->backend);
  try {
    bench.device().synchronize(bench.stream());
  } catch (const Error&) {
    fail(ErrorKind::Internal, "{} left the device unusable: {}", describe(*trial.option, *trial.candidate),
         trial.failure);
  }
}

Workbench& Laboratory::bench_of(const Backend& backend) {
  return benches_.try_emplace(&backend, backend.device()).first->second;
}

}  // namespace eaves::builder
