#include "formats/onnx/reader/external_data.h"

#include <charconv>
#include <filesystem>

#include "base/fail.h"

namespace eaves::onnx {
namespace {

namespace fs = std::filesystem;

uint64_t number(const ExternalData::Reference& reference, const std::string& key, uint64_t fallback) {
  const auto found = reference.find(key);
  if (found == reference.end()) return fallback;
  const std::string& digits = found->second;
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  require(error == std::errc() && end == digits.data() + digits.size(),
          "the {} of its external data is '{}', not a number of bytes", key, digits);
  return value;
}

bool leaves_folder(const fs::path& relative) {
  return relative.empty() || relative.has_root_path() || *relative.lexically_normal().begin() == "..";
}

}  // namespace

ExternalData::ExternalData(const std::string& model_path) {
  if (model_path.empty()) return;
  std::error_code ignored;
  folder_ = fs::absolute(model_path, ignored).parent_path();
  homes_ = {fs::canonical(folder_, ignored), fs::canonical(model_path, ignored).parent_path()};
}

SharedBytes ExternalData::find(const Reference& reference, uint64_t size) {
  const auto location = reference.find("location");
  require(location != reference.end() && !location->second.empty(), "its external data has no location");
  const uint64_t offset = number(reference, "offset", 0);
  const uint64_t length = number(reference, "length", size);
  require(length == size || length == 0, "its external data is {} bytes long, but its shape needs {}", length, size);

  const SharedBytes& whole = file(location->second);
  require(
      offset <= whole.bytes.size() && size <= whole.bytes.size() - offset,
      "it needs {} bytes at offset {} of '{}', which has only {}; that file is truncated or belongs to another model",
      size, offset, location->second, whole.bytes.size());
  return {whole.bytes.subspan(offset, size), whole.owner};
}

std::vector<std::string> ExternalData::paths() const {
  std::vector<std::string> paths;
  for (const auto& [location, bytes] : files_) paths.push_back(folder_ + "/" + location);
  return paths;
}

const SharedBytes& ExternalData::file(const std::string& location) {
  if (const auto mapped = files_.find(location); mapped != files_.end()) return mapped->second;
  require(!folder_.empty(),
          "its data is in the file '{}', which a model in memory cannot reach; load the model by its path", location);
  require(location.find('\0') == std::string::npos && !leaves_folder(location),
          "its data is in '{}', outside the model's folder; save the model with its external data beside it", location);

  const fs::path path = fs::path(folder_) / location;
  std::error_code error;
  const fs::path real = fs::canonical(path, error);
  require(!error, "its data is in '{}', which cannot be opened ({}); keep that file beside the model", path.string(),
          error.message());
  const auto holds_it = [&](const std::string& home) { return !leaves_folder(real.lexically_relative(home)); };
  require(std::ranges::any_of(homes_, holds_it),
          "its data is in '{}', a link that leads outside the model's folder; put the file itself there", location);
  require(fs::is_regular_file(real, error), "its data is in '{}', which is no ordinary file; put the data itself there",
          location);
  return files_.emplace(location, map_file(real.string())).first->second;
}

}  // namespace eaves::onnx
