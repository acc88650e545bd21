// What running a plan needs from a processor.
#pragma once

#include "plan/plan.h"

namespace eaves {

/// A queue of work on a device: a CUstream, where null is the default stream. Host devices ignore it.
using Stream = void*;

/// Memory on a device, aligned to 256 bytes. The host can follow the pointer only if the device is_host().
using Memory = std::shared_ptr<std::byte>;

/// Compiled code, loaded onto a device. Contexts share it.
class Module {
 public:
  virtual ~Module() = default;
};

/// What one run gives its steps.
struct Frame {
  std::span<std::byte* const> buffers;  ///< The address of each of the plan's buffers.
  const Bindings& sizes;
};

/// Runs of bytes at even distances.
struct Rows {
  int64_t count = 0;
  int64_t bytes = 0;
  int64_t pitch = 0;  ///< From the start of one to the start of the next; at least `bytes`.
};

/// When a step ran, in microseconds from any origin.
struct Span {
  double start_us = 0;
  double end_us = 0;
};

/// Consecutive Compute steps of one device, ready to run. It serves one thread at a time.
class Executable {
 public:
  virtual ~Executable() = default;

  /// Does not wait. Addresses and sizes may differ from one call to the next.
  virtual void enqueue(const Frame& frame, Stream stream) = 0;

  /// Once the stream has been synchronised, throws if a step reported a fault since the last call.
  virtual void report_faults() {}

  /// Makes the steps of all requests note their spans, without changing how they overlap. It comes before the first
  /// request. Host devices need neither of these two, since their callers can time them.
  virtual void start_tracing() {}
  /// Once the stream has been synchronised: each step's span in the last request. It includes an early start.
  virtual std::vector<Span> spans(Stream /*stream*/) { return {}; }
};

/// All functions are thread-safe.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  virtual bool is_host() const = 0;

  /// Too little memory is an ErrorKind::Resource that says how much was wanted and is free.
  virtual Memory allocate(int64_t bytes) = 0;
  /// Host memory that this device transfers fastest, and without blocking.
  virtual Memory allocate_staging(int64_t bytes) = 0;
  /// Whether host memory is of that kind already, whoever allocated it.
  virtual bool is_staged(const void* /*memory*/) { return false; }

  /// Copies in stream order; either side may be host memory, which must stay untouched until synchronize().
  virtual void copy(void* to, const void* from, int64_t bytes, Stream stream) = 0;
  /// The same, closing the gaps between the rows.
  virtual void copy_rows(std::byte* to, const std::byte* from, const Rows& rows, Stream stream) {
    for (int64_t row = 0; row < rows.count; ++row)
      copy(to + row * rows.bytes, from + row * rows.pitch, rows.bytes, stream);
  }
  virtual void fill(void* to, uint8_t byte, int64_t bytes, Stream stream) = 0;

  /// get() is the Stream.
  virtual std::shared_ptr<void> create_stream() = 0;
  virtual void synchronize(Stream stream) = 0;
  /// Microseconds that the device takes over what `work` enqueues on the stream. Waits for it.
  virtual double time(Stream stream, const std::function<void()>& work) = 0;

  virtual std::shared_ptr<const Module> load(const Tensor& code) = 0;

  /// Prepares steps `first` to `first + count - 1`, whose dependencies on earlier ones the caller meets through the
  /// stream's order. `modules` is indexed by Step::code. The steps must outlive the result.
  virtual std::unique_ptr<Executable> prepare(std::span<const Step> steps, size_t first, size_t count,
                                              std::span<const std::shared_ptr<const Module>> modules) = 0;
};

}  // namespace eaves
