// The reference back end: one step for each node, run by the evaluator. It accepts every primitive.
#pragma once

#include "plan/backend.h"

namespace eaves {

std::shared_ptr<Device> reference_device();
std::shared_ptr<Backend> reference_backend();

}  // namespace eaves
