#pragma once

#include <new>

#include "base/fail.h"
#include "base/parallel.h"

namespace eaves::api {

/// Runs the body of a public function within its thread limit, so that the standard library's failures leave as an
/// Error. What the user's own callbacks throw passes unchanged, unless it is one of those.
template <class Body>
auto guarded(int threads, const Body& body) {
  if (threads < 0) fail(ErrorKind::Usage, "the number of threads is {}; give 1 or more, or 0 for all", threads);
  const ThreadLimit limit(threads);
  try {
    return body();
  } catch (const std::bad_alloc&) {
    fail(ErrorKind::Resource, "out of host memory; use smaller shapes, or free some");
  } catch (const std::logic_error& error) {
    broken(error.what());
  }
}

}  // namespace eaves::api
