#pragma once

#include "api/runner.h"
#include "api/variants.h"

namespace eaves::api {

/// Does the work of a Context, without keeping the engine alive, so that an engine can hold a pool of them. It gives
/// each request to the runner of the graph that serves it: for most engines, the only one.
class Dispatcher {
 public:
  /// `variants` may be null. They serve all requests if the network is deferred, and otherwise those that it refuses
  /// because two axes of one name differ.
  Dispatcher(PlanStore& store, Variants* variants) : store_(store), variants_(variants), own_(store) {}

  void use_arena(void* memory, size_t bytes);
  std::vector<Dims> output_shapes(const std::vector<Dims>& input_shapes) const;
  void enqueue(const std::vector<TensorView>& inputs, const std::vector<TensorView>& outputs, Stream stream);
  void enqueue_copy(void* to, const void* from, size_t bytes, Stream stream) {
    own_.enqueue_copy(to, from, bytes, stream);
  }
  std::vector<TensorView> wait();
  NamedTensors run(const NamedTensors& inputs);

 private:
  struct Met {
    explicit Met(std::shared_ptr<const Variant> graph) : variant(std::move(graph)), runner(*variant->store) {
      runner.take_any_room();
    }

    std::shared_ptr<const Variant> variant;
    Runner runner;
  };

  /// Calls `own` or `on_variants`, whichever serves the request.
  template <class Own, class OnVariants>
  auto serve(const Own& own, const OnVariants& on_variants) const;
  /// Has `ask` run each question that the request meets, and returns the runner that gives its outputs.
  Runner& follow(onnx::Request request, const std::function<Dims(Runner&)>& ask);
  Runner& runner_of(const std::shared_ptr<const Variant>& variant);
  std::vector<GivenInput> named(const std::vector<Dims>& input_shapes) const;
  void settle_pending();

  PlanStore& store_;
  Variants* variants_;
  Runner own_;
  std::span<std::byte> arena_;
  std::list<Met> met_;         ///< The most recent first.
  Runner* pending_ = nullptr;  ///< The variant's that had the last enqueue().
};

}  // namespace eaves::api
