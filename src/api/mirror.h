#pragma once

#include "plan/device.h"

namespace eaves::api {

/// Room for one tensor on a device, and on the host on the way to it. Each side only grows, and loses its content when
/// it does. `stream` holds any work that still uses it.
class Mirror {
 public:
  explicit Mirror(Device& device) : device_(device) {}

  std::byte* on_device(int64_t bytes, Stream stream) { return reserve(resident_, &Device::allocate, bytes, stream); }
  std::byte* on_host(int64_t bytes, Stream stream) {
    return reserve(staging_, &Device::allocate_staging, bytes, stream);
  }

 private:
  struct Side {
    Memory memory;
    int64_t capacity = -1;
  };

  std::byte* reserve(Side& side, Memory (Device::*allocate)(int64_t), int64_t bytes, Stream stream) {
    if (bytes > side.capacity) {
      if (side.memory != nullptr) device_.synchronize(stream);
      side = {};
      side = {(device_.*allocate)(std::max<int64_t>(bytes, 1)), bytes};
    }
    return side.memory.get();
  }

  Device& device_;
  Side resident_;
  Side staging_;
};

}  // namespace eaves::api
