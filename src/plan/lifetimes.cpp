#include "plan/lifetimes.h"

#include <algorithm>

#include "plan/max_flow.h"

namespace eaves {

PartialOrder order_of_steps(const Plan& plan) {
  PartialOrder order;
  for (const Step& step : plan.steps) order.add(step.after);
  return order;
}

Lifetimes::Lifetimes(const Plan& plan, int device) {
  std::vector<std::vector<int>> uses(plan.buffers.size());
  for (int step = 0; step < std::ssize(plan.steps); ++step) {
    for (const auto* views : {&plan.steps[step].inputs, &plan.steps[step].outputs}) {
      for (const View& view : *views) {
        const Buffer& buffer = plan.buffers[view.buffer];
        if (buffer.kind != Buffer::Kind::Activation || buffer.device != device) continue;
        if (uses[view.buffer].empty()) buffers_.push_back(view.buffer);
        uses[view.buffer].push_back(step);
      }
    }
  }

  const PartialOrder steps = order_of_steps(plan);
  const auto dies_before = [&](int first, int second) {
    return std::ranges::all_of(uses[first], [&](int early) {
      return std::ranges::all_of(uses[second], [&](int late) { return steps.precedes(early, late); });
    });
  };
  for (const int buffer : buffers_)
    directly_before_.push_back(order_.add_after([&](int earlier) { return dies_before(buffers_[earlier], buffer); }));
}

// By Dilworth's theorem, the heaviest such set weighs as much as all buffers, less the most memory that dead buffers
// can hand on to later ones.
int64_t peak_live_bytes(const Plan& plan, int device) {
  const Lifetimes lifetimes(plan, device);
  const int count = static_cast<int>(lifetimes.buffers().size());
  const auto birth = [](int place) { return 2 * place; };
  const auto death = [](int place) { return 2 * place + 1; };
  const int freed = 2 * count;
  const int reused = freed + 1;

  FlowNetwork network(reused + 1);
  int64_t total = 0;
  for (int place = 0; place < count; ++place) {
    const int64_t bytes = plan.buffers[lifetimes.buffers()[place]].bytes;
    total += bytes;
    network.connect(freed, death(place), bytes);
    network.connect(birth(place), reused, bytes);
    network.connect(birth(place), death(place), FlowNetwork::kUnlimited);
    for (const int earlier : lifetimes.directly_before(place))
      network.connect(death(earlier), birth(place), FlowNetwork::kUnlimited);
  }
  return total - network.saturate(freed, reused);
}

}  // namespace eaves
