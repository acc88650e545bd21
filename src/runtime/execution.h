#pragma once

#include "runtime/queues.h"

namespace eaves {

class Activation;

inline constexpr int64_t kArenaAlignment = 256;

/// What the activations of a plan and its regions take on device 0.
int64_t arena_bytes_of(const Plan& plan);

/// The arenas and launch state for running one plan, one request at a time. All of it is made up front.
class Execution {
 public:
  /// See use_arena().
  explicit Execution(std::shared_ptr<const LoadedPlan> plan, Tracer* tracer = nullptr, std::span<std::byte> arena = {});
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;
  ~Execution();

  const Plan& plan() const { return plan_->plan(); }

  /// Where later requests keep their activations on device 0: in the caller's memory or, for null, in its own.
  void use_arena(std::span<std::byte> arena);

  /// Starts a request on buffers of device 0, given in the order of the plan's ports. `sizes` must lie within the
  /// plan's ranges. It waits only where the host has a step to run or a condition to read.
  void enqueue(std::span<std::byte* const> inputs, std::span<std::byte* const> outputs, const Bindings& sizes,
               Stream stream);

  /// Once the stream has been synchronised: the first fault that a step reported since the last call, if any.
  std::exception_ptr take_fault();

 private:
  std::shared_ptr<const LoadedPlan> plan_;
  Queues queues_;
  int64_t arena_bytes_;
  Memory own_arena_;
  std::byte* arena_ = nullptr;
  std::vector<std::unique_ptr<Executable>> executables_;  ///< Of the plan and all its regions.
  std::unique_ptr<Activation> activation_;
};

}  // namespace eaves
