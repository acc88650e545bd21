#include "plan/partial_order.h"

#include <algorithm>

namespace eaves {

std::vector<int> PartialOrder::add(std::vector<int> after) {
  const int item = static_cast<int>(ancestors_.size());
  std::vector<uint64_t>& ancestors = ancestors_.emplace_back(item / 64 + 1);

  std::ranges::sort(after, std::greater());
  std::vector<int> direct;
  for (const int earlier : after) {
    if (precedes(earlier, item)) continue;
    direct.push_back(earlier);
    ancestors[earlier / 64] |= uint64_t{1} << (earlier % 64);
    for (size_t word = 0; word < ancestors_[earlier].size(); ++word) ancestors[word] |= ancestors_[earlier][word];
  }
  std::ranges::reverse(direct);
  return direct;
}

}  // namespace eaves
