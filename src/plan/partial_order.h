#pragma once

#include <cstdint>
#include <vector>

namespace eaves {

/// Which of the items 0, 1, 2... come before which, directly or through others.
class PartialOrder {
 public:
  /// Adds the next item, after some earlier ones. Returns, ascending, those of them that the rest do not imply.
  std::vector<int> add(std::vector<int> after);

  bool precedes(int first, int second) const {
    return first < second && (ancestors_[second][first / 64] >> (first % 64) & 1) != 0;
  }

 private:
  std::vector<std::vector<uint64_t>> ancestors_;  ///< For each item, a bit for each earlier one.
};

}  // namespace eaves
