// Weights that lie in files beside the model.
#pragma once

#include <map>
#include <string>

#include "base/file.h"

namespace eaves::onnx {

/// Maps each file once. A model is not trusted to name files outside its own folder.
class ExternalData {
 public:
  /// A tensor's `external_data`: "location", and perhaps "offset" and "length".
  using Reference = std::map<std::string, std::string>;

  /// An empty path stands for a model from memory, which can have no such data.
  explicit ExternalData(const std::string& model_path);
  /// For files that are in memory already, by location.
  explicit ExternalData(std::map<std::string, SharedBytes> files) : files_(std::move(files)) {}

  /// Those that are open.
  const std::map<std::string, SharedBytes>& files() const { return files_; }

  /// The `size` bytes of a tensor.
  SharedBytes find(const Reference& reference, uint64_t size);

  /// Of the files that find() has opened.
  std::vector<std::string> paths() const;

 private:
  const SharedBytes& file(const std::string& location);

  std::string folder_;
  /// Where links may lead: that folder, and the one in which the model really lies if it is a link too. Hugging Face's
  /// cache is laid out that way.
  std::vector<std::string> homes_;
  std::map<std::string, SharedBytes> files_;
};

}  // namespace eaves::onnx
