#include "api/limits.h"

#include <iomanip>
#include <sstream>

#include "backends/cpu/limits.h"
#include "backends/cuda/limits.h"
#include "backends/cuda/toolkit.h"
#include "base/fail.h"
#include "base/hash.h"
#include "base/parallel.h"
#include "builder/trials/disk_cache.h"

namespace eaves::api {
namespace {

/// Raise it when the method changes.
constexpr int kMethod = 3;

std::string encode(const Limits& limits) {
  std::string lines =
      text("{} {} {} {} {} {} {} {} {}\n", limits.processors, limits.fp32_flops_per_s, limits.tf32_flops_per_s,
           limits.fp16_flops_per_s, limits.bf16_flops_per_s, limits.int8_flops_per_s, limits.fp8_flops_per_s,
           limits.launch_us, limits.transfer_bytes_per_s);
  for (const auto& [name, bytes, bytes_per_s] : limits.memories)
    lines += text("\"{}\" {} {}\n", name, bytes, bytes_per_s);
  return lines;
}

Limits decode(const SharedBytes& stored) {
  std::istringstream lines(std::string(reinterpret_cast<const char*>(stored.bytes.data()), stored.bytes.size()));
  Limits limits{.is_measured = true};
  lines >> limits.processors >> limits.fp32_flops_per_s >> limits.tf32_flops_per_s >> limits.fp16_flops_per_s >>
      limits.bf16_flops_per_s >> limits.int8_flops_per_s >> limits.fp8_flops_per_s >> limits.launch_us >>
      limits.transfer_bytes_per_s;
  for (Limits::Memory memory; lines >> std::quoted(memory.name) >> memory.bytes >> memory.bytes_per_s;)
    limits.memories.push_back(memory);
  return limits;
}

Limits measure_gpu(Device& device, const Reporter& reporter) {
  try {
    return cuda::measure_limits(device);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Resource) throw;
    reporter.notice(
        text("the floors come from published figures, because the GPU's limits cannot be measured: {}", error.what()));
    return cuda::published_limits(cuda::gpu_of(device));
  }
}

}  // namespace

Limits limits_of(const Machine& machine, const BuildOptions& options, const Reporter& reporter) {
  if (machine.is_described()) return cuda::published_limits(cuda::Gpu::described(options.target));

  const DeviceInfo& info = machine.info();
  Device& device = *machine.first_device();
  const std::string identity = device.is_host() ? text("{} {}", cpu::processor_name(), thread_count())
                                                : text("{} {}", info.name, cuda::gpu_of(device).processors);
  const std::string key = digest(text("{} {} {}", kMethod, info.architecture, identity));
  builder::DiskCache cache(cache_folder(options.cache), reporter);
  if (const std::optional<SharedBytes> stored = cache.read("limits", key)) return decode(*stored);

  reporter.progress("measuring", 0, 1);
  Limits limits = device.is_host() ? cpu::measure_limits(cpu::instruction_set_named(info.architecture))
                                   : measure_gpu(device, reporter);
  if (const std::string lines = encode(limits); limits.is_measured)
    cache.write("limits", key, std::as_bytes(std::span(lines)));
  return limits;
}

}  // namespace eaves::api
