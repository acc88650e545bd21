#include "plan/host_device.h"

#include <algorithm>
#include <chrono>

#include "base/elements.h"
#include "base/fail.h"
#include "base/memory.h"

namespace eaves {

Memory HostDevice::allocate(int64_t bytes) { return allocate_zeroed(bytes, 256); }

void HostDevice::copy(void* to, const void* from, int64_t bytes, Stream /*stream*/) {
  std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
}

void HostDevice::fill(void* to, uint8_t byte, int64_t bytes, Stream /*stream*/) {
  std::fill_n(static_cast<uint8_t*>(to), bytes, byte);
}

double HostDevice::time(Stream /*stream*/, const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

std::shared_ptr<const Module> HostDevice::load(const Tensor& /*code*/) { broken("steps on the host have no code"); }

std::byte* address_of(const View& view, const Frame& frame) {
  return frame.buffers[view.buffer] + byte_size(view.dtype, evaluate(view.offset, frame.sizes));
}

}  // namespace eaves
