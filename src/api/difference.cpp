#include "api/difference.h"

#include <algorithm>
#include <cmath>

#include "base/elements.h"

namespace eaves::api {

void measure_difference(const Tensor& actual, const Tensor& expected, TensorComparison& result) {
  result.dtype = actual.dtype();
  result.shape = actual.shape();
  result.expected_shape = expected.shape();
  result.error = 0;
  if (actual.shape() != expected.shape()) {
    result.error = HUGE_VAL;
    return;
  }
  const bool are_integers = !is_float(actual.dtype()) && !is_float(expected.dtype());
  double scale = 0;
  double largest = 0;
  int64_t worst = 0;
  for (int64_t i = 0, count = actual.element_count(); i < count; ++i) {
    const double a = read_real(actual.dtype(), actual.data(), i);
    const double b = read_real(expected.dtype(), expected.data(), i);
    if (std::isfinite(b)) scale = std::max(scale, std::abs(b));
    double difference = a == b || (std::isnan(a) && std::isnan(b)) ? 0
                        : std::isfinite(a - b)                     ? std::abs(a - b)
                                                                   : HUGE_VAL;
    // Large integers may round to one double.
    if (are_integers &&
        read_integer(actual.dtype(), actual.data(), i) != read_integer(expected.dtype(), expected.data(), i))
      difference = std::max(difference, 1.0);
    if (difference <= largest) continue;
    largest = difference;
    worst = i;
    result.value = a;
    result.expected_value = b;
  }
  if (largest == 0) return;
  result.error = largest / (scale > 0 ? scale : 1);
  result.worst_index = actual.shape();
  for (size_t axis = actual.shape().size(); axis-- > 0; worst /= actual.shape()[axis])
    result.worst_index[axis] = worst % actual.shape()[axis];
}

double relative_distance(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() != expected.shape()) return HUGE_VAL;
  double apart = 0;
  double size = 0;
  for (int64_t i = 0, count = actual.element_count(); i < count; ++i) {
    const double a = read_real(actual.dtype(), actual.data(), i);
    const double b = read_real(expected.dtype(), expected.data(), i);
    if (std::isfinite(b)) size += b * b;
    if (a != b && !(std::isnan(a) && std::isnan(b))) apart += std::isfinite(a - b) ? (a - b) * (a - b) : HUGE_VAL;
  }
  return std::sqrt(apart / (size > 0 ? size : 1));
}

}  // namespace eaves::api
