#include "api/machine.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <tuple>

#include "backends/cpu/cpu_backend.h"
#include "backends/cuda/cuda_backend.h"
#include "backends/reference/reference.h"
#include "base/fail.h"

namespace eaves::api {
namespace {

std::string environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): eaves never changes the environment.
  return value != nullptr ? value : "";
}

std::shared_ptr<Device> open_cpu() {
  return cpu::open_device(cpu::instruction_set_named(environment("EAVES_CPU_ISA")));
}

/// Whether a plan has kernels of the CPU whose weights are packed for other instructions than those in use.
bool needs_other_cpu(const Plan& plan) {
  return std::ranges::any_of(plan.steps, [&](const Step& step) {
    const DeviceInfo& device = plan.devices[step.device];
    return (step.kind == Step::Kind::Compute && !step.graph && device.backend == "cpu" &&
            device.architecture != open_cpu()->info().architecture) ||
           std::ranges::any_of(step.regions, needs_other_cpu);
  });
}

}  // namespace

DeviceChoice DeviceChoice::parse(std::string_view device) {
  if (device == "auto") return {Kind::Auto};
  if (device == "cuda") return {Kind::Cuda};
  if (device == "cpu") return {Kind::Cpu};
  if (device == "reference") return {Kind::Reference};
  if (constexpr std::string_view kPrefix = "cuda:"; device.starts_with(kPrefix)) {
    int ordinal = -1;
    const char* const end = device.data() + device.size();
    if (std::from_chars(device.data() + kPrefix.size(), end, ordinal).ptr == end && ordinal >= 0)
      return {Kind::Cuda, ordinal};
  }
  fail(ErrorKind::Usage, "unknown device '{}'; the choices are auto, cuda, cuda:N, cpu and reference", device);
}

void DeviceChoice::check_for(const EngineContents& engine) const {
  const auto is_for_host = [](const MachinePlans& plans) { return plans.machine().backend != "cuda"; };
  if (kind != Kind::Auto || engine.recipe.backend != "cuda" || std::ranges::any_of(engine.cache, is_for_host)) return;
  if (const std::optional<std::string> why = cuda::why_unavailable())
    fail(ErrorKind::Resource, "the engine was built for a GPU, and none can be used: {}; to run it on the CPU, {}",
         *why, engine.network->left_out ? "build its model again, since it is lean" : "ask with --device cpu");
}

Machine Machine::open(const DeviceChoice& choice, const Reporter& reporter) {
  using Kind = DeviceChoice::Kind;
  if (choice.kind == Kind::Auto || choice.kind == Kind::Cuda) {
    const std::optional<std::string> why = cuda::why_unavailable();
    if (!why) {
      const std::shared_ptr<Device> gpu = cuda::open_device(choice.ordinal);
      return {text("cuda:{}", cuda::ordinal_of(*gpu)), gpu, nullptr};
    }
    if (choice.kind == Kind::Cuda)
      fail(ErrorKind::Resource,
           "no GPU can be used: {}; run on the CPU with --device cpu, or build for another machine with --target",
           *why);
    reporter.notice(text("using the CPU, because no GPU can be used: {}", *why));
  }
  if (choice.kind == Kind::Reference) return {"reference", reference_device(), nullptr};
  return of(cpu::backend_for(open_cpu()));
}

Machine Machine::of(const std::shared_ptr<Backend>& backend) {
  return {backend->info().backend, backend->device(), backend};
}

bool Machine::fits(const MachinePlans& plans) const { return shares_code_with(plans) && !missing_library(plans); }

bool Machine::shares_code_with(const MachinePlans& plans) const {
  return plans.machine().backend == info().backend && plans.machine().architecture == info().architecture &&
         (info().backend == "cpu" ||
          std::ranges::none_of(plans.entries, [](const PlanEntry& entry) { return needs_other_cpu(*entry.plan); }));
}

std::optional<std::string> Machine::missing_library(const MachinePlans& plans) const {
  if (info().backend != "cuda" || !shares_code_with(plans)) return std::nullopt;
  for (const PlanEntry& entry : plans.entries)
    if (auto missing = cuda::missing_library(*entry.plan, first_.get())) return missing;
  return std::nullopt;
}

bool Machine::supersedes(const MachinePlans& plans) const {
  return plans.machine() == info() || (fits(plans) && !plans.checked());
}

const MachinePlans* Machine::best_fit(std::span<const MachinePlans> cache) const {
  const auto merit = [&](const MachinePlans& plans) {
    return std::tuple(fits(plans), plans.checked(), plans.machine() == info());
  };
  const auto best = std::ranges::max_element(cache, {}, merit);
  return best != cache.end() && fits(*best) ? &*best : nullptr;
}

std::vector<std::shared_ptr<Backend>> Machine::backends() const {
  if (info().backend == "reference") return {backend_ ? backend_ : reference_backend()};
  if (info().backend == "cpu") return {backend_, reference_backend()};
  return {backend_ ? backend_ : cuda::backend_for(first_), cpu::backend_for(open_cpu()), reference_backend()};
}

const std::shared_ptr<Device>& Machine::first_device() const {
  if (is_described())
    fail(ErrorKind::Usage,
         "this engine was built for the described target {}, so it cannot run here; save it and load it on such a GPU, "
         "or build without --target",
         info().architecture);
  return first_;
}

Devices Machine::devices() const {
  if (first_device()->info().backend == "reference") return {first_};
  if (info().backend == "cpu") return {first_, reference_device()};
  return {first_, open_cpu(), reference_device()};
}

std::string describe(const DeviceInfo& device) {
  if (device.architecture.empty()) return "the " + device.name;
  return device.name.find(device.architecture) != std::string::npos ? device.name
                                                                    : text("{} ({})", device.name, device.architecture);
}

std::string cache_folder(const std::string& option) {
  const std::string chosen = option.empty() ? environment("EAVES_CACHE") : option;
  if (!chosen.empty()) return chosen == "none" ? "" : chosen;
  if (const std::string caches = environment("XDG_CACHE_HOME"); !caches.empty()) return caches + "/eaves";
  if (const std::string home = environment("HOME"); !home.empty()) return home + "/.cache/eaves";
  return "";
}

}  // namespace eaves::api
