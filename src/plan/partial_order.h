#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace eaves {

/// Which of the items 0, 1, 2... come before which, directly or through others.
class PartialOrder {
 public:
  /// Adds the next item, after some earlier ones. Returns, ascending, those of them that the rest do not imply.
  std::vector<int> add(std::vector<int> after);
  /// The same, after all those that `comes_before` accepts. It is not asked about those that others imply.
  std::vector<int> add_after(const std::function<bool(int)>& comes_before);

  /// The earlier items that do not come before `item`.
  std::vector<int> beside(int item) const;

  bool precedes(int first, int second) const {
    return first < second && (ancestors_[second][first / 64] >> (first % 64) & 1) != 0;
  }

 private:
  /// Puts the last item after `earlier`.
  void follow(int earlier);
  /// Calls `visit` for each earlier item that does not come before `item` when its turn comes, the latest first.
  void for_each_beside(int item, const std::function<void(int)>& visit) const;

  std::vector<std::vector<uint64_t>> ancestors_;  ///< For each item, a bit for each earlier one.
};

}  // namespace eaves
