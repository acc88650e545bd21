#pragma once

#include "eaves/tensor.h"

namespace eaves {

/// An input to time a network with. Floats are normal and bytes take any value. Wider integers are 0 or 1, which suits
/// indices, tokens and masks alike.
Tensor random_tensor(DType dtype, const Dims& shape, uint32_t seed);

}  // namespace eaves
