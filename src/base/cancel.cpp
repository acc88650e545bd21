#include "eaves/cancel.h"

#include <utility>

#include "base/fail.h"

namespace eaves {
namespace {

thread_local const CancelWhen* innermost = nullptr;

}  // namespace

CancelWhen::CancelWhen(std::function<bool()> is_due)
    : is_due_(std::move(is_due)), outer_(std::exchange(innermost, this)) {}

CancelWhen::~CancelWhen() { innermost = outer_; }

void CancelWhen::check() {
  for (const CancelWhen* scope = innermost; scope != nullptr; scope = scope->outer_)
    if (scope->is_due_ && scope->is_due_()) fail(ErrorKind::Cancelled, "the request was cancelled within a loop");
}

}  // namespace eaves
