// The values of flags. One that is misspelt is an ErrorKind::Usage, which names the flag and says what to write.
#pragma once

#include <map>
#include <span>

#include "base/fail.h"
#include "eaves/options.h"

namespace eaves::cli {

template <class Value>
Value choose(std::string_view flag, const std::string& word, const std::map<std::string, Value>& choices) {
  if (const auto found = choices.find(word); found != choices.end()) return found->second;
  fail(ErrorKind::Usage, "{} cannot be '{}'; choose one of {}", flag, word,
       join(choices, ", ", [](const auto& choice) { return choice.first; }));
}

/// A count of bytes, with K, M or G for powers of 1024.
int64_t parse_bytes(std::string_view flag, std::string_view word);

/// These take each NAME=VALUE of --metadata, --input-format, --layer-precision and --dtype.
std::map<std::string, std::string> parse_metadata(std::span<const std::string> words);
std::map<std::string, std::string> parse_formats(std::span<const std::string> words);
std::vector<LayerPrecision> parse_layer_precisions(std::span<const std::string> words);
std::map<std::string, DType> parse_dtypes(std::span<const std::string> words);

}  // namespace eaves::cli
