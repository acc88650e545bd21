#include "base/text.h"

#include <fmt/format.h>

namespace eaves {

std::string vformat_text(fmt::string_view pattern, fmt::format_args args) { return fmt::vformat(pattern, args); }

std::string to_string(const Dims& dims) { return text("[{}]", join(dims, ", ")); }

std::string describe_bytes(int64_t bytes) {
  if (bytes < 1024) return text("{} B", bytes);
  double amount = static_cast<double>(bytes) / 1024;
  for (const char* unit : {"KiB", "MiB", "GiB"}) {
    if (amount < 1024) return text("{:.1f} {}", amount, unit);
    amount /= 1024;
  }
  return text("{:.1f} TiB", amount);
}

}  // namespace eaves
