// Ending a request whose loop goes on for too long, or for ever.
#pragma once

#include <functional>

#include "eaves/export.h"

namespace eaves {

/// While it lives, the requests that its thread makes call `is_due` before each trip of a loop. Once that returns true,
/// the request throws an Error of the kind Cancelled, and leaves the engine and the context usable. What `is_due`
/// throws passes unchanged. Several may be alive at once, and must be destroyed in reverse order, by their own thread.
///
/// Only a loop can keep a request from ending, so no other step asks.
class EAVES_API CancelWhen {
 public:
  explicit CancelWhen(std::function<bool()> is_due);
  ~CancelWhen();
  CancelWhen(const CancelWhen&) = delete;
  CancelWhen& operator=(const CancelWhen&) = delete;

  /// Throws if one of this thread's is due. A custom operator that may take long can call it too.
  static void check();

 private:
  std::function<bool()> is_due_;
  const CancelWhen* outer_;
};

}  // namespace eaves
