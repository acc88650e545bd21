#pragma once

#include <stdexcept>
#include <string>

#include "eaves/export.h"

namespace eaves {

enum class ErrorKind {
  BadInput,     ///< A file, model or tensor is not what it must be.
  Unsupported,  ///< Valid, but beyond what eaves does.
  Usage,        ///< The call or its options are wrong.
  Resource,     ///< The machine lacks something: a GPU, a compiler, memory, disk.
  Cancelled,    ///< A progress callback stopped a build, or a CancelWhen a request.
  Internal,     ///< A fault in eaves.
};

/// The one exception that eaves throws. Its message names the cause and the way out.
class EAVES_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace eaves
