#include "backends/cuda/limits.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "backends/cuda/launch.h"
#include "backends/cuda/tactics/wgmma/endings.h"
#include "backends/cuda/toolkit.h"
#include "base/text.h"

namespace eaves::cuda {
namespace {

/// What one processor does in a cycle, from this architecture on. FP16 is on tensor cores, with sums in FP32.
struct Generation {
  int architecture;
  double fp32_flops, fp16_flops;
  double bus_gigabytes_per_s;
};

constexpr std::array<Generation, 12> kGenerations = {{{0, 384, 0, 16},
                                                      {50, 256, 0, 16},
                                                      {60, 128, 0, 16},
                                                      {61, 256, 0, 16},
                                                      {70, 128, 1024, 16},
                                                      {80, 128, 2048, 32},
                                                      {86, 256, 1024, 32},
                                                      {87, 256, 2048, 32},
                                                      {89, 256, 1024, 32},
                                                      {90, 256, 4096, 64},
                                                      {100, 256, 8192, 64},
                                                      {120, 256, 1024, 64}}};

constexpr int64_t kThreads = 256;
constexpr int64_t kSums = 64;

/// Runs the kernels of kernels/limits.cuh as steps, so that they are launched as a plan's are.
class Prober {
 public:
  explicit Prober(Device& device)
      : device_(device),
        gpu_(gpu_of(device)),
        stream_(device.create_stream()),
        modules_{device.load(compile_kernel(source_of_probes(gpu_), gpu_))},
        bytes_(std::max<int64_t>(16 * gpu_.cache_bytes, 64 << 20)),
        input_(device.allocate(bytes_)),
        output_(device.allocate(1 << 16)) {
    device.fill(input_.get(), 0, bytes_, stream_.get());
  }

  /// `flops_in_round` are those of one thread. Zeros draw little power, so this is the peak of a short burst.
  double flops_per_s(const char* kernel, double flops_in_round) {
    constexpr int64_t kRounds = 2048;
    const int64_t blocks = 4 * int64_t{gpu_.processors};
    return 1e6 * flops_in_round * static_cast<double>(blocks * kThreads * kRounds) / time_us(kernel, blocks, kRounds);
  }

  double cache_bytes_per_s() { return read_bytes_per_s(gpu_.cache_bytes / 3); }
  double memory_bytes_per_s() { return read_bytes_per_s(bytes_); }

  double launch_us() {
    constexpr int kSteps = 200;
    return time_us("step", gpu_.processors, 0, 0, kSteps) / kSteps;
  }

  double transfer_bytes_per_s() {
    constexpr int64_t kBytes = 32 << 20;
    const Memory host = device_.allocate_staging(kBytes);
    return 1e6 * kBytes / least_us([&] { device_.copy(host.get(), input_.get(), kBytes, stream_.get()); });
  }

 private:
  double read_bytes_per_s(int64_t bytes) {
    const int64_t rounds = 2 * bytes_ / bytes;
    return 1e6 * static_cast<double>(rounds * bytes) /
           time_us("read", 8 * int64_t{gpu_.processors}, rounds, bytes / 16);
  }

  double time_us(const char* kernel, int64_t blocks, int64_t rounds, int64_t vectors = 0, int count = 1) {
    const Launch launch{
        .kernel = text("eaves_{}", kernel), .blocks = blocks, .threads = kThreads, .sizes = {rounds, vectors}};
    std::vector<Step> steps(
        count,
        {.inputs = {{.buffer = 0}}, .outputs = {{.buffer = 1}}, .code = 0, .parameters = launch.to_attributes()});
    for (int i = 1; i < count; ++i) steps[i].after = {i - 1};
    const std::unique_ptr<Executable> executable = device_.prepare(steps, 0, steps.size(), modules_);
    const std::array buffers = {input_.get(), output_.get()};
    return least_us([&] { executable->enqueue({buffers, {}}, stream_.get()); });
  }

  /// The best of 40 ms of tries, in which the clock has time to rise. Each follows another, which hides its launch.
  double least_us(const std::function<void()>& enqueue) {
    std::vector<double> times;
    while (times.size() < 3 || std::accumulate(times.begin(), times.end(), 0.0) < 20'000) {
      enqueue();
      times.push_back(device_.time(stream_.get(), enqueue));
    }
    return std::ranges::min(times);
  }

  Device& device_;
  const Gpu& gpu_;
  std::shared_ptr<void> stream_;
  std::vector<std::shared_ptr<const Module>> modules_;
  int64_t bytes_;
  Memory input_, output_;
};

/// BF16 is as fast as FP16 wherever it exists, and FP8 twice as fast.
void derive_rates(Limits& limits, const Gpu& gpu) {
  if (gpu.has_mma(Multiply::Bf16)) limits.bf16_flops_per_s = limits.fp16_flops_per_s;
  if (gpu.has_mma(Multiply::Fp8)) limits.fp8_flops_per_s = 2 * limits.fp16_flops_per_s;
}

}  // namespace

Limits published_limits(const Gpu& gpu) {
  const Generation& generation =
      *std::prev(std::ranges::upper_bound(kGenerations, gpu.architecture, {}, &Generation::architecture));
  const auto is_named = [&](std::string_view word) { return gpu.name.find(word) != std::string::npos; };
  const double cycles_per_s = 1e6 * gpu.clock_mhz * gpu.processors;
  // A GeForce sums in FP32 at half the rate.
  const double fp16 =
      generation.fp16_flops * cycles_per_s / (is_named("GeForce") || gpu.name.starts_with("RTX") ? 2 : 1);
  // The cache's bandwidth and the cost of a launch are not published. These are an H100's, the first by its cycles.
  constexpr double kCacheBytesInCycle = 32;
  Limits limits{.processors = gpu.processors,
                .fp32_flops_per_s = generation.fp32_flops * cycles_per_s,
                .tf32_flops_per_s = gpu.architecture >= 80 ? fp16 / 2 : 0,
                .fp16_flops_per_s = fp16,
                .int8_flops_per_s = gpu.has_mma(Multiply::Int8) ? 2 * generation.fp16_flops * cycles_per_s : 0,
                .memories = {{"L2 cache", static_cast<double>(gpu.cache_bytes),
                              std::max(kCacheBytesInCycle * cycles_per_s, 2e6 * gpu.memory_bytes_per_us)},
                             {"memory", 0, 1e6 * gpu.memory_bytes_per_us}},
                .launch_us = gpu.has_dependent_launch() ? 0.85 : 1.16,
                .transfer_bytes_per_s = is_named("Jetson") ? 0 : 1e9 * generation.bus_gigabytes_per_s};
  derive_rates(limits, gpu);
  return limits;
}

Limits measure_limits(Device& device) {
  const Gpu& gpu = gpu_of(device);
  Prober prober(device);
  Limits limits{.is_measured = true, .processors = gpu.processors};
  // A product adds to each sum as many terms as it is deep.
  limits.fp32_flops_per_s = prober.flops_per_s("fp32", 2 * kSums);
  if (gpu.has_mma(Multiply::Tf32)) limits.tf32_flops_per_s = prober.flops_per_s("tf32", 2 * kSums * 8);
  if (gpu.has_mma(Multiply::Fp16))
    limits.fp16_flops_per_s = prober.flops_per_s("fp16", 2 * kSums * (gpu.architecture >= 80 ? 16 : 8));
  if (gpu.has_mma(Multiply::Int8))
    limits.int8_flops_per_s = prober.flops_per_s("int8", 2 * kSums * (gpu.architecture >= 80 ? 32 : 16));
  derive_rates(limits, gpu);
  limits.memories = {{"L2 cache", static_cast<double>(gpu.cache_bytes), prober.cache_bytes_per_s()},
                     {"memory", 0, prober.memory_bytes_per_s()}};
  limits.launch_us = prober.launch_us();
  limits.transfer_bytes_per_s = prober.transfer_bytes_per_s();
  return limits;
}

std::string source_of_probes(const Gpu& gpu) {
  std::string products;
  if (gpu.has_wgmma())
    for (const auto& [name, element] :
         {std::pair("fp16", DType::Float16), {"tf32", DType::Float32}, {"int8", DType::Int8}})
      products += wgmma::wgmma_function(text("{}_product", name), 2 * kSums, element, true) + "\n";
  return text("#include \"prelude.cuh\"\nconstexpr int kThreads = {}, kSums = {};\n{}#include \"limits.cuh\"\n",
              kThreads, kSums, products);
}

}  // namespace eaves::cuda
