#pragma once

#include <list>

#include "api/mirror.h"
#include "api/plan_store.h"
#include "runtime/execution.h"

namespace eaves::api {

/// A value for ops::nonce() that no recent request has had, and that is unlikely to be another process's.
int64_t new_nonce();

/// Takes a request through the stages of its network, of which there is one unless sizes depend on data. It keeps the
/// activations of the plans that it has met: all that the store keeps for good, and the most recent others.
class Pipeline {
 public:
  explicit Pipeline(PlanStore& store, Tracer* tracer = nullptr);

  /// As Execution::use_arena. Stages run one after another, so all share it.
  void use_arena(std::span<std::byte> arena) { arena_ = arena; }

  /// Chooses the plan for requests whose inputs have these sizes, and builds it if need be.
  void prepare(Bindings input_sizes);
  /// The most that any request puts into an input of the prepared plan.
  int64_t input_capacity(size_t input) const;

  /// Makes the next request draw the random numbers that belong to `nonce`, in place of new ones.
  void draw_as(int64_t nonce) { chosen_nonce_ = nonce; }

  /// Runs all stages but the last, and waits for the sizes that they find. `inputs` must last until finish().
  void start(std::span<std::byte* const> inputs, Stream stream);
  /// From start() on: the symbols known so far, the bytes that the last stage writes to an output in this request, and
  /// the most that it does in any.
  const Bindings& sizes() const { return finds_sizes() ? found_sizes_ : input_sizes_; }
  int64_t output_bytes(size_t output) const;
  int64_t output_capacity(size_t output) const;
  /// Enqueues the last stage.
  void finish(std::span<std::byte* const> outputs, Stream stream);

  /// Once the stream has been synchronised without a fault, adds the counts that stayed on the device to sizes().
  void read_counts() { read_sizes(store_.stages().back()); }

  bool finds_sizes() const { return !store_.stages().front().sizes.empty(); }
  bool has_counts() const { return !store_.stages().back().sizes.empty(); }

  /// Once the streams have been synchronised, throws the first fault since the last call.
  void report_faults();

 private:
  struct Met {
    Met(PlanStore::Handle plan, Tracer* tracer, std::span<std::byte> arena)
        : entry(std::move(plan)), execution(entry->loaded, tracer, arena) {}

    PlanStore::Handle entry;
    Execution execution;
  };

  Execution& execution_of(const PlanStore::Handle& entry);
  void drop_least_used();
  void run_until_pause(const Stage& stage, Stream stream);
  /// Enqueues the next stage, and the download of the sizes that it finds.
  void enqueue(const Stage& stage, std::span<std::byte* const> outputs, Stream stream);
  void read_sizes(const Stage& stage);

  PlanStore& store_;
  Device& device_;
  Tracer* tracer_;
  std::span<std::byte> arena_;
  std::list<Met> met_;                  ///< The most recent first.
  std::vector<Execution*> unreported_;  ///< Those that have run since report_faults().

  Bindings input_sizes_;
  std::optional<int64_t> chosen_nonce_;
  PlanStore::Handle first_entry_;
  Execution* first_ = nullptr;
  Execution* next_ = nullptr;
  std::span<std::byte* const> next_inputs_;

  // What passes between stages, by name.
  Bindings found_sizes_;
  std::map<std::string, Mirror> handed_on_;
  std::map<std::string, std::byte*> addresses_;
  std::vector<std::byte*> gathered_inputs_;
  std::vector<std::byte*> gathered_outputs_;
  Mirror inbox_;
  const int64_t* arrived_sizes_ = nullptr;
};

}  // namespace eaves::api
