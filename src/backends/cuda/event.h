#pragma once

#include "plan/device.h"

namespace eaves::cuda {

/// A CUDA event. The functions mean what DeviceEvent's do.
class Event {
 public:
  virtual ~Event() = default;

  virtual void record(Stream stream) = 0;
  virtual void hold(Stream stream) const = 0;
  virtual void wait() const = 0;
  virtual double microseconds_since(const Event& earlier) const = 0;
};

/// `device` comes from open_device().
std::unique_ptr<Event> create_event(Device& device);

}  // namespace eaves::cuda
