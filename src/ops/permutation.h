#pragma once

#include "eaves/tensor.h"

namespace eaves::ops {

/// Entry i of the result is `items[permutation[i]]`.
template <class T>
std::vector<T> permuted(const std::vector<T>& items, const Dims& permutation) {
  std::vector<T> result;
  result.reserve(permutation.size());
  for (const int64_t axis : permutation) result.push_back(items[axis]);
  return result;
}

inline Dims inverse(const Dims& permutation) {
  Dims result(permutation.size());
  for (int64_t axis = 0; axis < std::ssize(permutation); ++axis) result[permutation[axis]] = axis;
  return result;
}

inline Dims identity_permutation(int64_t rank) {
  Dims result(rank);
  for (int64_t axis = 0; axis < rank; ++axis) result[axis] = axis;
  return result;
}

}  // namespace eaves::ops
