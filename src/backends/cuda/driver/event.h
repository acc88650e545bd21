#pragma once

#include "backends/cuda/driver/driver.h"
#include "backends/cuda/event.h"

namespace eaves::cuda {

std::unique_ptr<Event> make_event(CUcontext context);

}  // namespace eaves::cuda
