#include "eaves/dtype.h"

#include <array>

namespace eaves {
namespace {

enum class Family { Float, Signed, Unsigned };

struct Description {
  std::string_view name;
  int bits;
  Family family;
};

/// In the order of DType.
constexpr auto kDescriptions = std::to_array<Description>({
    {"float32", 32, Family::Float},      {"float64", 64, Family::Float},        {"float16", 16, Family::Float},
    {"bfloat16", 16, Family::Float},     {"int8", 8, Family::Signed},           {"int16", 16, Family::Signed},
    {"int32", 32, Family::Signed},       {"int64", 64, Family::Signed},         {"uint8", 8, Family::Unsigned},
    {"uint16", 16, Family::Unsigned},    {"uint32", 32, Family::Unsigned},      {"uint64", 64, Family::Unsigned},
    {"bool", 8, Family::Unsigned},       {"float8_e4m3fn", 8, Family::Float},   {"float8_e4m3fnuz", 8, Family::Float},
    {"float8_e5m2", 8, Family::Float},   {"float8_e5m2fnuz", 8, Family::Float}, {"float8_e8m0fnu", 8, Family::Float},
    {"float4_e2m1fn", 4, Family::Float}, {"int4", 4, Family::Signed},           {"uint4", 4, Family::Unsigned},
    {"int2", 2, Family::Signed},         {"uint2", 2, Family::Unsigned},
});
static_assert(kDescriptions.size() == static_cast<size_t>(DType::UInt2) + 1);

const Description& description(DType dtype) { return kDescriptions.at(static_cast<size_t>(dtype)); }

}  // namespace

int bit_width(DType dtype) { return description(dtype).bits; }
bool is_float(DType dtype) { return description(dtype).family == Family::Float; }
bool is_signed(DType dtype) { return description(dtype).family != Family::Unsigned && dtype != DType::Float8E8M0; }
std::string_view to_string(DType dtype) { return description(dtype).name; }

std::optional<DType> parse_dtype(std::string_view name) {
  for (size_t i = 0; i < kDescriptions.size(); ++i)
    if (kDescriptions[i].name == name) return static_cast<DType>(i);
  return std::nullopt;
}

}  // namespace eaves
