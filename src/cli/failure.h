#pragma once

#include <new>
#include <string>

#include "base/text.h"
#include "eaves/error.h"

namespace eaves::cli {

struct Failure {
  std::string message;
  int exit_status;
};

/// What to report for the exception that is being handled.
inline Failure current_failure() {
  try {
    throw;
  } catch (const Error& error) {
    return {error.what(), error.kind() == ErrorKind::Usage ? 2 : error.kind() == ErrorKind::Internal ? 3 : 1};
  } catch (const std::bad_alloc&) {
    return {"out of host memory; use smaller inputs, or free some", 1};
  } catch (const std::exception& error) {
    return {text("a fault in eaves, please report it: {}", error.what()), 3};
  }
}

}  // namespace eaves::cli
