// How far a result is from what was expected.
#pragma once

#include "eaves/tools.h"

namespace eaves::api {

/// Fills in all but the names, the precision and the tolerance.
void measure_difference(const Tensor& actual, const Tensor& expected, TensorComparison& result);

/// The L2 norm of the difference over that of `expected`. Infinite where TensorComparison::error is.
double relative_distance(const Tensor& actual, const Tensor& expected);

}  // namespace eaves::api
