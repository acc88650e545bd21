#pragma once

#include "runtime/loaded_plan.h"

namespace eaves {

class Tracer;

/// An address on one of a plan's devices.
struct Place {
  int device = 0;
  std::byte* address = nullptr;
};

/// Orders one request's work across devices. At most one of them has unfinished work, and turning to another waits for
/// it. So a plan that stays on one device never waits.
class Queues {
 public:
  explicit Queues(const Devices& devices, Tracer* tracer = nullptr);

  Device& device(int index) const { return *devices_[index]; }
  /// Null unless the work is traced.
  Tracer* tracer() const { return tracer_; }

  /// Starts a request. `stream` is device 0's, and may hold unfinished work.
  void begin(Stream stream);
  /// Leaves all that is unfinished on the stream that began the request.
  void end() { turn_to(0); }

  /// The stream on which work for `device` follows all earlier work.
  Stream turn_to(int device);
  /// Waits for all earlier work.
  void wait() { device(busy_).synchronize(turn_to(busy_)); }

  void copy(Place to, Place from, int64_t bytes);
  /// Waits for a scalar.
  int64_t read(Place from, DType dtype);
  /// Sets an Int64 scalar. A read() must come between two of these.
  void write(Place to, int64_t value);

 private:
  std::byte* mailbox(int device);

  const Devices& devices_;
  Tracer* tracer_;
  std::vector<std::shared_ptr<void>> own_streams_;  ///< By device; none for device 0.
  std::vector<Memory> mailboxes_;                   ///< By device: host memory for a scalar in each direction.
  Stream callers_stream_ = nullptr;
  int busy_ = 0;
};

}  // namespace eaves
