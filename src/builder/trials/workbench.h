#pragma once

#include "plan/device.h"

namespace eaves::builder {

/// A stream and scratch memory on one device, which all trials of a build share.
class Workbench {
 public:
  explicit Workbench(std::shared_ptr<Device> device);

  Device& device() const { return *device_; }
  Stream stream() const { return stream_.get(); }

  /// Each is valid, and keeps its content, until a larger one is asked for.
  std::byte* scratch(int64_t bytes);
  std::byte* staging(int64_t bytes);

  /// Fills `bytes` of device memory with copies of a pattern, which must live until the stream is synchronised.
  void tile(std::byte* to, int64_t bytes, const Tensor& pattern);

  /// Microseconds that one call of `enqueue` keeps the device busy, at best.
  double time(const std::function<void()>& enqueue);
  /// Says that the device has been idle, and so needs work to raise its clock before the next timing.
  void let_cool() { is_warm_ = false; }

 private:
  struct Pool {
    Memory memory;
    int64_t bytes = -1;
  };

  std::byte* reserve(Pool& pool, int64_t bytes, Memory (Device::*allocate)(int64_t));

  std::shared_ptr<Device> device_;
  std::shared_ptr<void> stream_;
  Pool scratch_;
  Pool staging_;
  bool is_warm_ = false;
};

}  // namespace eaves::builder
