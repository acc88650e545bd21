// The bounds on a model that hold in every format. docs/limits.md lists them, with those of single formats.
#pragma once

#include "base/fail.h"

namespace eaves {

/// As in NumPy.
inline constexpr int64_t kMostAxes = 64;

/// In a file, and again with each call of a function replaced by its body.
inline constexpr int64_t kMostNodes = 1'000'000;
/// Lowering may go over a loop's body or a branch several times. This ends what no count of nodes foresaw.
inline constexpr int64_t kMostNodesLowered = 3 * kMostNodes;
/// From here on, loops that could be unrolled stay loops.
inline constexpr int64_t kMostNodesUnrolled = 300'000;
/// So does one that would become more than this by itself, where its trips are counted beforehand.
inline constexpr int64_t kMostNodesOfOneLoop = 1 << 16;

/// Whether a loop may become so many nodes, in a model that has `others` already.
constexpr bool may_unroll_to(double nodes, int64_t others) {
  return nodes <= kMostNodesOfOneLoop && nodes + static_cast<double>(others) <= kMostNodesUnrolled;
}

inline void check_rank(int64_t rank) {
  require(rank <= kMostAxes, "a tensor has {} axes, and the most is {}; merge some", rank, kMostAxes);
}

inline void check_node_count(int64_t count, int64_t most = kMostNodes) {
  require(count <= most,
          "the model has more than {} nodes, counting those of each call and each unrolled iteration; export what "
          "repeats as a loop, or split the model",
          kMostNodes);
}

}  // namespace eaves
