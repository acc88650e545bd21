// When each step of a real request ran.
#pragma once

#include <chrono>

#include "runtime/queues.h"

namespace eaves {

/// Gathers the spans of all devices on the host's clock, which stands still while spans are fetched.
class Tracer {
 public:
  struct Event {
    const Step* step = nullptr;
    Span span;  ///< An If's or a Loop's holds those of its regions' steps, which come before it.
  };

  /// Requests that begin before this run as ever, so that the one to record can follow them without a gap.
  void start() { is_recording_ = true; }
  /// Ends the recording. Steps come in the order of their plan, once for each time that they ran.
  std::vector<Event> finish();

  /// Runs `work`, which enqueues `steps`. `on_device` is their executable if it has their spans, and else null.
  void run(const std::function<void()>& work, std::span<const Step> steps, Executable* on_device, Queues& queues);

 private:
  double now_us() const;

  std::chrono::steady_clock::time_point origin_ = std::chrono::steady_clock::now();
  double stood_still_us_ = 0;
  bool is_recording_ = false;
  std::vector<Event> events_;
};

/// Whether each step on this device needs an executable of its own, because the host is to time or name it.
bool is_observed_singly(const Queues& queues, int device);

/// Lets the tracer and a profiler see a function that runs `steps`. Without either it is left as it is.
/// `executable` is null for a step that the runtime runs itself.
void observe(std::function<void(const Bindings&)>& run, std::span<const Step> steps, Executable* executable,
             Queues& queues);

}  // namespace eaves
