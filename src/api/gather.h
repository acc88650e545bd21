// Callers' arrays that have gaps, such as frames with pitched rows.
#pragma once

#include "eaves/eaves.h"
#include "plan/device.h"

namespace eaves::api {

bool is_dense(const TensorView& view);

/// Copies the elements to dense memory on the device, in stream order. `name` is for refusing other strides than those
/// of row-major order with gaps.
void gather(Device& device, std::byte* to, const TensorView& from, const std::string& name, Stream stream);

}  // namespace eaves::api
