#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace eaves::cpu {

struct Kernels;

struct InstructionSet {
  std::string_view name;  ///< The architecture of the plans made for it, whose weights are packed for its kernels.
  const Kernels* kernels;
};

/// Those that this processor can run, the best first.
std::vector<InstructionSet> usable_instruction_sets();

/// The one of those with this name, or the best for an empty name.
InstructionSet instruction_set_named(std::string_view name);

/// Such as "AMD EPYC 7763".
std::string processor_name();

}  // namespace eaves::cpu
