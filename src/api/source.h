// Files and bytes, known by their content.
#pragma once

#include "base/file.h"
#include "model/model.h"
#include "runtime/network.h"

namespace eaves::api {

/// A model or an engine, not yet read. Its refusals name the file.
class Source {
 public:
  /// Refuses any other content, saying what it is if that is known.
  explicit Source(const std::string& path);
  explicit Source(std::vector<std::byte> bytes);

  bool is_engine() const;

  /// Moves the bytes out of the file's mapping. Exporters overwrite a model in place, which would otherwise change
  /// the weights of an engine that was built from it.
  void detach();

  /// `files` receives those that an ONNX model consists of.
  Model read_model(const BuildOptions& options, std::map<std::string, SharedBytes>* files = nullptr) const;
  EngineContents read_engine() const;
  /// All of a SavedModel's; none for any other file.
  std::vector<model::Signature> signatures() const;

 private:
  void recognise() const;
  template <class Read>
  auto naming_the_file(const Read& read) const;

  std::string path_;  ///< Empty for bytes.
  SharedBytes content_;
};

}  // namespace eaves::api
