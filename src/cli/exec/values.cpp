#include "cli/exec/values.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "cli/words.h"

namespace eaves::cli::exec {
namespace {

std::string unquoted(std::string_view name) {
  const bool is_quoted = name.size() >= 2 && name.starts_with('\'') && name.ends_with('\'');
  return std::string(is_quoted ? name.substr(1, name.size() - 2) : name);
}

DType parse_type(std::string_view name) {
  constexpr std::pair<std::string_view, DType> kTypes[] = {
      {"fp32", DType::Float32}, {"fp16", DType::Float16}, {"bf16", DType::BFloat16}, {"int64", DType::Int64},
      {"int32", DType::Int32},  {"int8", DType::Int8},    {"uint8", DType::UInt8},   {"bool", DType::Bool}};
  for (const auto& [known, dtype] : kTypes)
    if (name == known) return dtype;
  fail(ErrorKind::Usage, "'{}' is not a type; choose one of {}", name,
       join(kTypes, ", ", [](const auto& type) { return type.first; }));
}

}  // namespace

int64_t parse_count(std::string_view value, int64_t least, int64_t most) {
  const auto count = parse_number<int64_t>(value);
  if (!count || *count < least || *count > most)
    fail(ErrorKind::Usage, "write a whole number from {} to {}", least, most);
  return *count;
}

double parse_amount(std::string_view value) {
  constexpr double kMost = 1e15;
  const auto amount = parse_number<double>(value);
  if (!amount || !(*amount >= 0 && *amount < kMost)) fail(ErrorKind::Usage, "write a number that is not negative");
  return *amount;
}

int64_t parse_memory(std::string_view value) {
  if (value.ends_with("iB")) value.remove_suffix(2);
  const size_t unit = value.empty() ? std::string_view::npos : std::string_view("BKMGbkmg").find(value.back());
  if (unit != std::string_view::npos) value.remove_suffix(1);
  const int shift = unit == std::string_view::npos ? 20 : 10 * static_cast<int>(unit % 4);
  return static_cast<int64_t>(std::min(std::ldexp(parse_amount(value), shift), 0x1p62));
}

std::vector<double> parse_percentiles(std::string_view value) {
  std::vector<double> percentiles;
  for (const std::string_view piece : split(value, ',')) percentiles.push_back(parse_amount(piece));
  if (std::ranges::max(percentiles) > 100) fail(ErrorKind::Usage, "write numbers from 0 to 100");
  return percentiles;
}

std::vector<std::pair<std::string, std::string>> parse_pairs(std::string_view list) {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const std::string_view piece : split(list, ',')) {
    const size_t quoted = piece.starts_with('\'') ? piece.find("':", 1) : std::string_view::npos;
    const size_t colon = quoted != std::string_view::npos ? quoted + 1 : piece.rfind(':');
    if (colon == 0 || colon == std::string_view::npos) fail(ErrorKind::Usage, "write NAME:VALUE, not '{}'", piece);
    pairs.emplace_back(unquoted(piece.substr(0, colon)), piece.substr(colon + 1));
  }
  return pairs;
}

void add_shapes(Shapes& shapes, std::string_view list) {
  for (const auto& [name, sizes] : parse_pairs(list)) {
    Dims& shape = shapes[name] = {};
    if (sizes == "scalar" || sizes.empty()) continue;
    for (const std::string_view piece : split(sizes, 'x')) {
      const auto size = parse_number<int32_t>(piece);
      if (!size || *size < 0) fail(ErrorKind::Usage, "write a shape as {}:1x3x224x224", name);
      shape.push_back(*size);
    }
  }
}

void add_uff_input(Shapes& inputs, std::string_view value) {
  const std::vector<std::string_view> pieces = split(value, ',');
  if (pieces.size() != 4) fail(ErrorKind::Usage, "write NAME,C,H,W");
  inputs[unquoted(pieces[0])] = {parse_count(pieces[1], 1), parse_count(pieces[2], 1), parse_count(pieces[3], 1)};
}

std::vector<DType> parse_io_formats(std::string_view list) {
  std::vector<DType> types;
  for (const auto& [type, layouts] : parse_pairs(list)) {
    types.push_back(parse_type(type));
    if (std::ranges::count(split(layouts, '+'), "chw") == 0)
      fail(ErrorKind::Unsupported,
           "buffers keep the model's order of axes, so the only layout is chw; for video frames, see `eaves build "
           "--input-format`");
  }
  return types;
}

void add_layer_precisions(std::vector<LayerPrecision>& precisions, std::string_view list) {
  for (const auto& [pattern, type] : parse_pairs(list)) {
    // Integers and flags keep their types anyway.
    if (type == "int32" || type == "int64" || type == "bool") continue;
    precisions.push_back({pattern, parse_precision(type.substr(0, type.find('+')))});
  }
}

}  // namespace eaves::cli::exec
