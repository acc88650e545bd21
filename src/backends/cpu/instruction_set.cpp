#include "backends/cpu/instruction_set.h"

#include <algorithm>
#include <fstream>

#include "backends/cpu/kernels/kernels.h"
#include "base/fail.h"

namespace eaves::cpu {

std::vector<InstructionSet> usable_instruction_sets() {
  std::vector<InstructionSet> sets;
#if defined(__x86_64__)
  // These also ask whether the system saves the registers. No processor has them without the rest of their level.
  const bool has_avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  if (has_avx2 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq"))
    sets.push_back({"avx512", &kAvx512Kernels});
  if (has_avx2) sets.push_back({"avx2", &kAvx2Kernels});
#endif
#if defined(__aarch64__)
  sets.push_back({"neon", &kBaselineKernels});
#else
  sets.push_back({"baseline", &kBaselineKernels});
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
