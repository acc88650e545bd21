// Reading and writing elements of any type, at any alignment.
#pragma once

#include <span>

#include "eaves/tensor.h"

namespace eaves {

/// Refuses negative sizes, and counts that overflow.
int64_t element_count(const Dims& shape);
int64_t byte_size(DType dtype, int64_t count);

/// Element `index` of the array at `data`. Floats become integers as `saturate` says.
double read_real(DType dtype, const void* data, int64_t index);
int64_t read_integer(DType dtype, const void* data, int64_t index);
void write_real(DType dtype, void* data, int64_t index, double value);
void write_integer(DType dtype, void* data, int64_t index, int64_t value);

/// Converts a run of elements, starting at `first`.
void read_floats(const Tensor& tensor, int64_t first, std::span<float> into);

/// The nearest value of a floating-point type.
double round_to(DType dtype, double value);
/// The value that an integer type holds after wrapping. UInt64 keeps its bits, and Bool is `value != 0`.
int64_t wrap_to(DType dtype, int64_t value);
/// Truncates towards zero and clamps to an integer type's range; NaN gives 0. Bool is `value != 0`.
int64_t saturate(DType dtype, double value);

Tensor tensor_of_reals(DType dtype, Dims shape, std::span<const double> values);
Tensor tensor_of_integers(DType dtype, Dims shape, std::span<const int64_t> values);
std::vector<double> reals_of(const Tensor& tensor);
std::vector<int64_t> integers_of(const Tensor& tensor);

}  // namespace eaves
