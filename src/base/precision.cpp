#include "eaves/precision.h"

#include <array>

#include "base/fail.h"

namespace eaves {
namespace {

/// In the order of Precision.
constexpr auto kPrecisionNames =
    std::to_array<std::string_view>({"auto", "fp32", "tf32", "fp16", "bf16", "int8", "fp8"});

}  // namespace

std::string_view to_string(Precision precision) { return kPrecisionNames.at(static_cast<size_t>(precision)); }

Precision parse_precision(std::string_view name) {
  for (size_t i = 0; i < kPrecisionNames.size(); ++i)
    if (kPrecisionNames[i] == name) return static_cast<Precision>(i);
  fail(ErrorKind::Usage, "unknown precision '{}'; the choices are {}", name, join(kPrecisionNames, ", "));
}

}  // namespace eaves
