#include "cli/values.h"

#include <limits>

#include "cli/words.h"

namespace eaves::cli {

int64_t parse_bytes(std::string_view flag, std::string_view word) {
  const size_t unit = word.empty() ? std::string_view::npos : std::string_view("KMGkmg").find(word.back());
  const size_t shift = unit == std::string_view::npos ? 0 : 10 * (unit % 3 + 1);
  const auto count = parse_number<int64_t>(word.substr(0, word.size() - (shift > 0 ? 1 : 0)));
  if (!count || *count < 0 || *count > std::numeric_limits<int64_t>::max() >> shift)
    fail(ErrorKind::Usage, "{} {}: write a whole number of bytes, or one with K, M or G, such as 512M", flag, word);
  return *count << shift;
}

std::map<std::string, std::string> parse_metadata(std::span<const std::string> words) {
  std::map<std::string, std::string> metadata;
  for (const std::string& word : words) {
    const size_t equals = word.find('=');  // Here it is the value that may hold more of them.
    if (equals == 0 || equals == std::string::npos) fail(ErrorKind::Usage, "--metadata {}: write KEY=VALUE", word);
    metadata[word.substr(0, equals)] = word.substr(equals + 1);
  }
  return metadata;
}

std::map<std::string, std::string> parse_formats(std::span<const std::string> words) {
  std::map<std::string, std::string> formats;
  for (const std::string& word : words) {
    const std::optional<Setting> setting = split_setting(word);
    if (!setting) fail(ErrorKind::Usage, "--input-format {}: write NAME=FORMAT, such as image=uint8:nhwc:bgr", word);
    formats[std::string(setting->name)] = setting->value;
  }
  return formats;
}

std::vector<LayerPrecision> parse_layer_precisions(std::span<const std::string> words) {
  std::vector<LayerPrecision> rules;
  for (const std::string& word : words) {
    const std::optional<Setting> setting = split_setting(word);
    if (!setting) fail(ErrorKind::Usage, "--layer-precision {}: write PATTERN=TYPE, such as '/head/*=fp32'", word);
    rules.push_back({std::string(setting->name), parse_precision(setting->value)});
  }
  return rules;
}

std::map<std::string, DType> parse_dtypes(std::span<const std::string> words) {
  std::map<std::string, DType> dtypes;
  for (const std::string& word : words) {
    const std::optional<Setting> setting = split_setting(word);
    const std::optional<DType> dtype = setting ? parse_dtype(setting->value) : std::nullopt;
    if (!setting || !dtype)
      fail(ErrorKind::Usage, "--dtype {}: write TENSOR=TYPE, with a type such as float32 or int64", word);
    dtypes[std::string(setting->name)] = *dtype;
  }
  return dtypes;
}

}  // namespace eaves::cli
