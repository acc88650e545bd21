#include "plan/partial_order.h"

#include <algorithm>
#include <bit>

namespace eaves {

std::vector<int> PartialOrder::add(std::vector<int> after) {
  const int item = static_cast<int>(ancestors_.size());
  ancestors_.emplace_back(item / 64 + 1);

  std::ranges::sort(after, std::greater());
  std::vector<int> direct;
  for (const int earlier : after) {
    if (precedes(earlier, item)) continue;
    direct.push_back(earlier);
    follow(earlier);
  }
  std::ranges::reverse(direct);
  return direct;
}

std::vector<int> PartialOrder::add_after(const std::function<bool(int)>& comes_before) {
  const int item = static_cast<int>(ancestors_.size());
  ancestors_.emplace_back(item / 64 + 1);

  std::vector<int> direct;
  for_each_beside(item, [&](int earlier) {
    if (comes_before(earlier)) follow(direct.emplace_back(earlier));
  });
  std::ranges::reverse(direct);
  return direct;
}

std::vector<int> PartialOrder::beside(int item) const {
  std::vector<int> items;
  for_each_beside(item, [&](int earlier) { items.push_back(earlier); });
  return items;
}

void PartialOrder::follow(int earlier) {
  std::vector<uint64_t>& ancestors = ancestors_.back();
  std::ranges::transform(ancestors_[earlier], ancestors, ancestors.begin(), std::bit_or());
  ancestors[earlier / 64] |= uint64_t{1} << (earlier % 64);
}

void PartialOrder::for_each_beside(int item, const std::function<void(int)>& visit) const {
  for (int earlier = item - 1; earlier >= 0;) {
    const int ancestors = std::countl_one(ancestors_[item][earlier / 64] << (63 - earlier % 64));
    if (ancestors == 0) visit(earlier);
    earlier -= std::max(ancestors, 1);
  }
}

}  // namespace eaves
