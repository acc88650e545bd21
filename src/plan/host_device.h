#pragma once

#include "plan/device.h"

namespace eaves {

/// What devices in the host's memory share. They have no compiled code, and finish all work before they return.
class HostDevice : public Device {
 public:
  bool is_host() const final { return true; }

  Memory allocate(int64_t bytes) final;
  Memory allocate_staging(int64_t bytes) final { return allocate(bytes); }

  void copy(void* to, const void* from, int64_t bytes, Stream stream) final;
  void fill(void* to, uint8_t byte, int64_t bytes, Stream stream) final;

  std::shared_ptr<void> create_stream() final { return nullptr; }
  void synchronize(Stream /*stream*/) final {}
  double time(Stream stream, const std::function<void()>& work) final;

  std::shared_ptr<const Module> load(const Tensor& code) final;
};

/// Where a view's first element is in this run.
std::byte* address_of(const View& view, const Frame& frame);

}  // namespace eaves
