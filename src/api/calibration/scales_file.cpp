// Scales as text: see docs/precision.md.
#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/file.h"
#include "base/text_files.h"
#include "eaves/scales.h"

namespace eaves {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kFormat = "eaves-scales";
/// Raise it only for a field that older readers must not overlook.
constexpr int kVersion = 1;

constexpr std::string_view kCachePrefix = "TRT-";
/// A cache holds each range divided by this.
constexpr float kCacheLevels = 127;

/// In the order of Calibration::Method.
constexpr std::array<std::string_view, 4> kMethods = {"minmax", "percentile", "entropy", "mse"};

std::string dump(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

/// One entry a line, for people and for diff.
template <class Entries, class Write>
std::string section(std::string_view name, const Entries& entries, const Write& write) {
  const auto line = [&](const auto& entry) { return text("\n    {}: {}", dump(entry.first), write(entry.second)); };
  return text("  \"{}\": {{{}\n  }}", name, join(entries, ",", line));
}

/// JSON has no other numbers, so nothing could read the file.
void check_finite(const Scales& scales) {
  const auto check = [](const std::string& name, double number) {
    require(std::isfinite(number), "the scales of '{}' hold {}; give finite numbers, or leave it out", name, number);
  };
  for (const auto& [name, range] : scales.tensors)
    for (const double number : {range.low, range.high, range.peak}) check(name, number);
  for (const auto& [name, means] : scales.input_means)
    for (const float mean : means) check(name, mean);
  for (const auto& [name, size] : scales.weights) check(name, size);
}

std::string to_json(const Scales& scales) {
  const auto range = [](const Scales::Range& it) {
    return text(R"({{"low": {}, "high": {}, "peak": {}}})", it.low, it.high, it.peak);
  };
  const auto list = [](const std::vector<float>& means) { return text("[{}]", join(means, ", ")); };
  return text(
      "{{\n  \"format\": \"{}\",\n  \"version\": {},\n  \"method\": {},\n  \"samples\": {},\n{},\n{},\n{}\n}}\n",
      kFormat, kVersion, dump(scales.method), scales.samples, section("tensors", scales.tensors, range),
      section("weights", scales.weights, dump), section("input_means", scales.input_means, list));
}

Scales from_json(const Json& json) {
  require(json.is_object() && json.value("format", "") == kFormat, R"(it is JSON, but lacks "format": "{}")", kFormat);
  // Counts are read as doubles, since JSON may hold numbers that no integer type does.
  if (const double version = json.at("version"); version > kVersion)
    fail(ErrorKind::Unsupported, "it has version {} of the format, and this release reads up to {}; update eaves",
         version, kVersion);
  Scales scales;
  for (const auto& [name, range] : json.at("tensors").get_ref<const Json::object_t&>())
    scales.tensors[name] = {range.at("low"), range.at("high"), range.value("peak", 0.0)};
  scales.input_means = json.value("input_means", scales.input_means);
  scales.weights = json.value("weights", scales.weights);
  scales.method = json.value("method", "");
  scales.samples = static_cast<int64_t>(std::clamp(json.value("samples", 0.0), 0.0, 0x1p62));
  return scales;
}

std::string to_cache(const Scales& scales) {
  // TensorRT takes a cache only from the algorithm that it is set to.
  std::string cache = scales.method.starts_with(kCachePrefix) ? scales.method
                      : scales.method == "minmax"             ? "TRT-8601-MinMaxCalibration"
                                                              : "TRT-8601-EntropyCalibration2";
  for (const auto& [name, range] : scales.tensors) {
    require(name.find('\n') == std::string::npos,
            "a TensorRT cache cannot hold the name {}, which has a line break; save the scales in eaves's format",
            dump(name));
    cache += text("\n{}: {:08x}", name, std::bit_cast<uint32_t>(static_cast<float>(range.bound() / kCacheLevels)));
  }
  return cache + '\n';
}

Scales from_cache(std::string_view content) {
  Scales scales;
  for (int number = 1; !content.empty(); ++number) {
    std::string_view line = content.substr(0, content.find('\n'));
    content.remove_prefix(std::min(content.size(), line.size() + 1));
    line = line.substr(0, line.find_last_not_of(std::string_view(" \r\0", 3)) + 1);
    if (number == 1) scales.method = line;
    if (number == 1 || line.empty()) continue;

    const size_t colon = line.rfind(": ");
    const std::string_view digits = colon != std::string_view::npos ? line.substr(colon + 2) : "";
    uint32_t bits = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), bits, 16);
    const double bound = std::bit_cast<float>(bits) * double{kCacheLevels};
    require(error == std::errc() && end == digits.end() && bound >= 0,
            "line {} of the TensorRT cache is not a tensor's name, a colon and a scale of 8 hexadecimal digits",
            number);
    // TensorRT gives a tensor that holds infinities an infinite scale.
    if (std::isfinite(bound)) scales.tensors[std::string(line.substr(0, colon))] = {-bound, bound};
  }
  return scales;
}

}  // namespace

Scales parse_scales(std::string_view content) {
  content = without_byte_order_mark(content);
  if (content.starts_with(kCachePrefix)) return from_cache(content);
  const size_t first = content.find_first_not_of(" \t\r\n");
  require(first != std::string_view::npos && content[first] == '{',
          "it is neither scales that eaves saved nor a TensorRT calibration cache; write some with --save-scales");
  try {
    return from_json(Json::parse(content));
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    fail(ErrorKind::BadInput, "it is damaged ({}); calibrate again", what.substr(what.find(' ') + 1));
  }
}

Scales load_scales(const std::string& path) {
  const SharedBytes file = map_file(path);
  try {
    return parse_scales({reinterpret_cast<const char*>(file.bytes.data()), file.bytes.size()});
  } catch (const Error& error) {
    fail(error.kind(), "cannot read the scales '{}': {}", path, error.what());
  }
}

std::string serialize(const Scales& scales, ScalesFormat format) {
  check_finite(scales);
  return format == ScalesFormat::TensorRt ? to_cache(scales) : to_json(scales);
}

void save_scales(const Scales& scales, const std::string& path, ScalesFormat format) {
  const std::string content = serialize(scales, format);
  write_file_atomically(path, std::array{std::as_bytes(std::span(content))});
}

Calibration parse_calibration(std::string_view method) {
  const size_t colon = method.find(':');
  const auto* const found = std::ranges::find(kMethods, method.substr(0, colon));
  Calibration calibration{static_cast<Calibration::Method>(found - kMethods.begin())};
  bool is_valid = found != kMethods.end();
  if (is_valid && colon != std::string_view::npos) {
    const auto [end, error] = std::from_chars(method.begin() + colon + 1, method.end(), calibration.percentile);
    is_valid = calibration.method == Calibration::Method::Percentile && error == std::errc() && end == method.end();
  }
  if (!is_valid)
    fail(ErrorKind::Usage, "unknown calibration '{}'; the choices are {}, and one such as percentile:99.9", method,
         join(kMethods, ", "));
  return calibration;
}

std::string to_string(const Calibration& calibration) {
  const std::string name(kMethods.at(static_cast<size_t>(calibration.method)));
  return calibration.method == Calibration::Method::Percentile ? text("{}:{}", name, calibration.percentile) : name;
}

}  // namespace eaves
