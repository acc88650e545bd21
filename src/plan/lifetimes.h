#pragma once

#include "plan/partial_order.h"
#include "plan/plan.h"

namespace eaves {

/// The order that dependencies impose on a plan's steps.
PartialOrder order_of_steps(const Plan& plan);

/// When the activations of one device are alive, whichever way the steps are scheduled.
class Lifetimes {
 public:
  Lifetimes(const Plan& plan, int device);

  /// The activations that some step uses, into Plan::buffers, in order of first use.
  const std::vector<int>& buffers() const { return buffers_; }

  /// Whether every use of one is ordered before every use of the other. Arguments are places in buffers().
  bool are_apart(int a, int b) const { return order_.precedes(a, b) || order_.precedes(b, a); }

  /// The earlier places that are not apart from `place`.
  std::vector<int> still_alive_at(int place) const { return order_.beside(place); }

  /// The latest of those that are dead before `place` is born.
  const std::vector<int>& directly_before(int place) const { return directly_before_[place]; }

 private:
  std::vector<int> buffers_;
  PartialOrder order_;
  std::vector<std::vector<int>> directly_before_;
};

/// The size of the heaviest set of activations of which no two are apart. No arena can be smaller.
int64_t peak_live_bytes(const Plan& plan, int device);

}  // namespace eaves
