#include "backends/cpu/instruction_set.h"

#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include <algorithm>
#include <fstream>

#include "backends/cpu/kernels/kernels.h"
#include "base/fail.h"

namespace eaves::cpu {
namespace {

template <const Kernels& kKernels, const Dots& kDots>
InstructionSet set_of(std::string_view name) {
  static const Kernels kJoined = [] {
    Kernels kernels = kKernels;
    kernels.dots = &kDots;
    return kernels;
  }();
  return {name, &kJoined};
}

}  // namespace

std::vector<InstructionSet> usable_instruction_sets() {
  std::vector<InstructionSet> sets;
#if defined(__x86_64__)
  // These also ask whether the system saves the registers. No processor has them without the rest of their level.
  const bool has_avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq");
  const bool has_vnni = has_avx512 && __builtin_cpu_supports("avx512vnni");
  if (has_vnni && __builtin_cpu_supports("avx512bf16"))
    sets.push_back(set_of<kAvx512Kernels, kAvx512Bf16Dots>("avx512-bf16"));
  if (has_vnni) sets.push_back(set_of<kAvx512Kernels, kAvx512VnniDots>("avx512-vnni"));
  if (has_avx512) sets.push_back(set_of<kAvx512Kernels, kAvx512Dots>("avx512"));
  if (has_avx2 && __builtin_cpu_supports("avxvnni")) sets.push_back(set_of<kAvx2Kernels, kAvxVnniDots>("avx2-vnni"));
  if (has_avx2) sets.push_back(set_of<kAvx2Kernels, kAvx2Dots>("avx2"));
#endif
#if defined(__aarch64__)
  constexpr uint64_t kDotBit = 1 << 20, kBf16Bit = 1 << 14;  // HWCAP_ASIMDDP and HWCAP2_BF16, which an old glibc lacks.
  const bool has_dot = (getauxval(AT_HWCAP) & kDotBit) != 0;
  if (has_dot && (getauxval(AT_HWCAP2) & kBf16Bit) != 0)
    sets.push_back(set_of<kBaselineKernels, kNeonBf16Dots>("neon-bf16"));
  if (has_dot) sets.push_back(set_of<kBaselineKernels, kNeonDotDots>("neon-dot"));
  sets.push_back(set_of<kBaselineKernels, kBaselineDots>("neon"));
#else
  sets.push_back(set_of<kBaselineKernels, kBaselineDots>("baseline"));
#endif
  return sets;
}

InstructionSet instruction_set_named(std::string_view name) {
  const std::vector<InstructionSet> sets = usable_instruction_sets();
  const auto found = name.empty() ? sets.begin() : std::ranges::find(sets, name, &InstructionSet::name);
  if (found == sets.end())
    fail(ErrorKind::Usage, "this processor has no instruction set '{}'; set EAVES_CPU_ISA to {}, or unset it", name,
         join(sets, " or ", [](const InstructionSet& set) { return set.name; }));
  return *found;
}

std::string processor_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);)
    if (const size_t colon = line.find(": "); line.starts_with("model name") && colon != std::string::npos)
      return line.substr(colon + 2);
  return "CPU";
}

}  // namespace eaves::cpu
