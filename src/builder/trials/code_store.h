#pragma once

#include "builder/trials/disk_cache.h"
#include "eaves/error.h"
#include "plan/backend.h"

namespace eaves::builder {

/// Compiled code. Each source is compiled at most once a build, and not at all if the disk cache has it.
class CodeStore {
 public:
  struct Source {
    const Backend* backend;
    const std::string* text;
  };

  CodeStore(DiskCache& disk, const Reporter& reporter) : disk_(disk), reporter_(reporter) {}

  /// Takes over the code of a plan for the same machine, for which it then needs no compiler.
  void inherit(const Plan& plan);

  /// A digest of all that the code depends on.
  std::string key_of(const Source& source);

  /// Compiles in parallel. A faulty source is reported by code(); a missing compiler is reported here.
  void compile(std::span<const Source> sources);

  /// Throws the compiler's error, if it had one.
  const Tensor& code(const Source& source);

 private:
  using Outcome = std::variant<Tensor, Error>;

  DiskCache& disk_;
  const Reporter& reporter_;
  std::unordered_map<const Backend*, std::string> fingerprints_;
  std::unordered_map<std::string, Outcome> outcomes_;
};

}  // namespace eaves::builder
