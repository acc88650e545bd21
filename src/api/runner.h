#pragma once

#include "api/plan_store.h"
#include "eaves/eaves.h"
#include "runtime/execution.h"
#include "runtime/signature.h"

namespace eaves::api {

/// Does the work of a Context, without keeping the engine alive, so that an engine can hold a pool of them.
class Runner {
 public:
  explicit Runner(PlanStore& store);

  std::vector<Dims> output_shapes(const std::vector<Dims>& input_shapes) const;
  void enqueue(const std::vector<TensorView>& inputs, const std::vector<TensorView>& outputs, Stream stream);
  void enqueue_copy(void* to, const void* from, size_t bytes, Stream stream);
  void wait();
  NamedTensors run(const NamedTensors& inputs);

 private:
  /// The device's copy of a host tensor, and the staging memory on the way to it.
  struct Mirror {
    Memory device;
    Memory staging;
  };

  /// What is kept for each plan that requests have met.
  struct Slot {
    explicit Slot(const std::shared_ptr<const LoadedPlan>& loaded) : plan(loaded->plan()), execution(loaded) {}

    const Plan& plan;
    Execution execution;
    std::vector<Mirror> mirrors;  ///< Of inputs, then outputs. Only run() needs them.
    bool may_have_faults = false;
  };

  /// All that follows from the inputs' shapes. Inputs come before outputs.
  struct Request {
    Slot* slot = nullptr;
    Bindings sizes;
    std::vector<Dims> shapes;
    std::vector<int64_t> bytes;
  };

  /// Does nothing if the shapes are the last request's.
  template <class ShapeOf>
  void adopt_shapes(const ShapeOf& shape_of_input);
  void derive_request(std::vector<Dims> input_shapes);

  void check_addresses() const;
  std::string describe_port(size_t port) const;
  void launch(Stream stream);
  void note_use_of(Stream stream);

  void run_in_place(std::span<const Tensor* const> inputs, std::span<Tensor> outputs);
  void run_through_mirrors(std::span<const Tensor* const> inputs, std::span<Tensor> outputs);
  std::span<const Mirror> mirrors();

  PlanStore& store_;
  const Graph& graph_;
  const Signature signature_;
  Device& device_;
  std::shared_ptr<void> own_stream_;
  std::map<const LoadedPlan*, Slot> slots_;
  Request request_;
  std::vector<std::byte*> addresses_;  ///< Of inputs, then outputs.
  std::vector<Stream> busy_streams_;
};

}  // namespace eaves::api
