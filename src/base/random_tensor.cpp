#include "base/random_tensor.h"

#include <random>

#include "base/elements.h"

namespace eaves {

Tensor random_tensor(DType dtype, const Dims& shape, uint32_t seed) {
  std::mt19937 random(seed);
  Tensor tensor(dtype, shape);
  std::byte* data = tensor.mutable_data();
  const int64_t count = tensor.element_count();
  if (is_float(dtype)) {
    std::normal_distribution<float> normal;
    for (int64_t i = 0; i < count; ++i) write_real(dtype, data, i, normal(random));
  } else {
    std::uniform_int_distribution<int> uniform(0, dtype == DType::UInt8 ? 255 : dtype == DType::Int8 ? 127 : 1);
    for (int64_t i = 0; i < count; ++i) write_integer(dtype, data, i, uniform(random));
  }
  return tensor;
}

}  // namespace eaves
