#pragma once

#include <algorithm>
#include <vector>

namespace eaves::cuda {

template <class Tiling>
struct Ranked {
  Tiling tiling;
  double estimated_us;
};

/// The tilings most worth timing, in order. A cost model errs alike on those that are alike, so each one taken raises
/// the estimates of the others by their `likeness` to it. From a likeness of 1 on they are the same kernel.
template <class Tiling, class Likeness>
std::vector<Ranked<Tiling>> shortlist(std::vector<Ranked<Tiling>> waiting, size_t most, const Likeness& likeness) {
  std::vector<Ranked<Tiling>> taken;
  while (!waiting.empty() && taken.size() < most) {
    const Tiling& best = taken.emplace_back(std::ranges::min(waiting, {}, &Ranked<Tiling>::estimated_us)).tiling;
    std::erase_if(waiting, [&](const Ranked<Tiling>& other) { return likeness(best, other.tiling) >= 1; });
    for (Ranked<Tiling>& other : waiting) other.estimated_us *= 1 + likeness(best, other.tiling);
  }
  return taken;
}

}  // namespace eaves::cuda
