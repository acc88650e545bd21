#pragma once

#include <memory>

#include "eaves/export.h"

namespace eaves {

/// A point in the work of a stream, to order streams by and to time with. Engine::create_event() makes one, and copies
/// share it. A stream is what Context::enqueue takes.
class EAVES_API DeviceEvent {
 public:
  /// Moves the event to the end of what the stream holds now.
  void record(void* stream);
  /// Makes the stream's later work wait for the event. The host does not wait.
  void hold(void* stream) const;
  /// Makes the host wait for the event.
  void wait() const;
  /// By the device's clock. Both must have been recorded; it waits for this one.
  double microseconds_since(const DeviceEvent& earlier) const;

 private:
  friend class Engine;
  struct State;
  explicit DeviceEvent(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace eaves
