#pragma once

#include "api/mirror.h"
#include "api/plan_store.h"
#include "runtime/execution.h"

namespace eaves::api {

/// Takes a request through the stages of its network, of which there is one unless sizes depend on data. It keeps the
/// activations of each plan that it has met.
class Pipeline {
 public:
  explicit Pipeline(PlanStore& store);

  /// Chooses the plan for requests whose inputs have these sizes, and builds it if need be.
  void prepare(Bindings input_sizes);
  /// The most that any request puts into an input of the prepared plan.
  int64_t input_capacity(size_t input) const;

  /// Runs all stages but the last, and waits for the sizes that they find. `inputs` must last until finish().
  void start(std::span<std::byte* const> inputs, Stream stream);
  /// From start() on: the value of every symbol, and the most that the last stage's plan ever puts into an output.
  const Bindings& sizes() const { return has_pauses() ? found_sizes_ : input_sizes_; }
  int64_t output_capacity(size_t output) const;
  /// Enqueues the last stage.
  void finish(std::span<std::byte* const> outputs, Stream stream);

  bool has_pauses() const { return store_.stages().size() > 1; }

  /// Once the streams have been synchronised, throws the first fault since the last call.
  void report_faults();

 private:
  Execution& execution_of(const PlanStore::Entry& entry);
  void run_until_pause(const Stage& stage, Stream stream);
  void read_sizes(const Stage& stage, const std::byte* values, Stream stream);

  PlanStore& store_;
  Device& device_;
  std::map<const PlanStore::Entry*, Execution> executions_;
  std::vector<Execution*> unreported_;  ///< Those that have run since report_faults().

  Bindings input_sizes_;
  const PlanStore::Entry* first_entry_ = nullptr;
  Execution* first_ = nullptr;
  Execution* next_ = nullptr;
  std::span<std::byte* const> next_inputs_;

  // What passes between stages, by name.
  Bindings found_sizes_;
  std::map<std::string, Mirror> handed_on_;
  std::map<std::string, std::byte*> addresses_;
  std::vector<std::byte*> gathered_inputs_;
  Mirror inbox_;
};

}  // namespace eaves::api
