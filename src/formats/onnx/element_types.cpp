#include "formats/onnx/element_types.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace eaves::onnx {
namespace {

/// By code. The types that eaves has are spelt as it spells them.
constexpr auto kNames = std::to_array<std::string_view>({"undefined",
                                                         "float32",
                                                         "uint8",
                                                         "int8",
                                                         "uint16",
                                                         "int16",
                                                         "int32",
                                                         "int64",
                                                         "string",
                                                         "bool",
                                                         "float16",
                                                         "float64",
                                                         "uint32",
                                                         "uint64",
                                                         "complex64",
                                                         "complex128",
                                                         "bfloat16",
                                                         "float8_e4m3fn",
                                                         "float8_e4m3fnuz",
                                                         "float8_e5m2",
                                                         "float8_e5m2fnuz",
                                                         "uint4",
                                                         "int4",
                                                         "float4_e2m1fn",
                                                         "float8_e8m0fnu",
                                                         "uint2",
                                                         "int2",
                                                         "float6_e2m3fn",
                                                         "float6_e3m2fn"});

}  // namespace

std::optional<DType> element_type(int64_t code) { return parse_dtype(element_type_name(code)); }

int64_t element_type_code(DType dtype) { return std::ranges::find(kNames, to_string(dtype)) - kNames.begin(); }

std::string element_type_name(int64_t code) {
  return code >= 0 && code < std::ssize(kNames) ? std::string(kNames[code]) : text("element type {}", code);
}

}  // namespace eaves::onnx
