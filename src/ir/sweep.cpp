#include "ir/sweep.h"

namespace eaves {
namespace {

/// The nodes that pass while memory answers.
constexpr size_t kLead = 4;
constexpr size_t kCacheLine = 64;
/// Operands are few, but for those of a concatenation, which the loop would then pay for twice.
constexpr size_t kMostOperands = 3;

[[gnu::always_inline]] inline void fetch(const auto* object) {
  for (size_t offset = 0; offset < sizeof *object; offset += kCacheLine)
    __builtin_prefetch(reinterpret_cast<const char*>(object) + offset);
}

}  // namespace

// Each stage follows the pointers that the one before has fetched.
void Sweep::Iterator::operator++() {
  rest_ = rest_.subspan(1);
  if (rest_.size() <= 3 * kLead) return;
  fetch(rest_[3 * kLead]);

  const Node& farther = *rest_[2 * kLead];
  __builtin_prefetch(farther.inputs.data());
  __builtin_prefetch(farther.outputs.data());
  __builtin_prefetch(farther.sources.data());

  const Node& nearer = *rest_[kLead];
  for (const Value* input : std::span(nearer.inputs).first(std::min(nearer.inputs.size(), kMostOperands))) fetch(input);
  if (!nearer.outputs.empty()) fetch(nearer.output());
  // The count of its references lies just before it.
  if (!nearer.sources.empty()) __builtin_prefetch(reinterpret_cast<const char*>(nearer.sources.front().get()) - 1);
}

}  // namespace eaves
