#pragma once

#include "base/math.h"
#include "base/parallel.h"
#include "ops/host/range.h"

namespace eaves::ops {

/// Cuts `total` positions into blocks and shares them among threads. Each share of the work gets a function from
/// `make_worker()`, which may own scratch memory, and calls it with the Range of each of its blocks.
template <class MakeWorker>
void for_each_block(int64_t total, int64_t block_size, const MakeWorker& make_worker) {
  constexpr int64_t kMostShares = 32;
  const int64_t blocks = ceil_div(total, block_size);
  const int64_t shares = std::min(blocks, kMostShares);
  parallel_for(shares, [&](int64_t share) {
    auto work = make_worker();
    for (int64_t block = blocks * share / shares; block < blocks * (share + 1) / shares; ++block)
      work(Range::piece(block, block_size, total));
  });
}

}  // namespace eaves::ops
