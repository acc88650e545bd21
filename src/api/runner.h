#pragma once

#include "api/pipeline.h"
#include "eaves/eaves.h"
#include "runtime/signature.h"

namespace eaves::api {

/// Runs requests on one graph. Its ports are the inputs, followed by the outputs.
class Runner {
 public:
  explicit Runner(PlanStore& store, Tracer* tracer = nullptr);

  /// Makes enqueue() treat all outputs as it does those whose shapes depend on data.
  void take_any_room() { takes_any_room_ = true; }
  void draw_as(int64_t nonce) { pipeline_.draw_as(nonce); }
  void use_arena(std::span<std::byte> arena) { pipeline_.use_arena(arena); }

  std::vector<Dims> output_shapes(const std::vector<Dims>& input_shapes) const;
  void enqueue(const std::vector<TensorView>& inputs, const std::vector<TensorView>& outputs, Stream stream);
  void enqueue_copy(void* to, const void* from, size_t bytes, Stream stream);
  std::vector<TensorView> wait();
  NamedTensors run(const NamedTensors& inputs);

  /// The value of each size symbol in the last request.
  const Bindings& sizes() const { return pipeline_.sizes(); }

 private:
  /// Does nothing if the shapes are the last request's.
  template <class ShapeOf>
  void adopt_shapes(const ShapeOf& shape_of_input);
  void prepare(std::vector<Dims> input_shapes);
  void set_shape(size_t port, Dims shape);

  /// Once the inputs have their addresses, settles the outputs' shapes, but for counts that stay on the device.
  void start(Stream stream);
  /// Once the outputs have theirs.
  void finish(Stream stream);
  void drain();
  /// Once the work has ended without a fault, settles the rest.
  void read_counts();
  void set_output_shapes();
  bool awaits_count(size_t port) const;
  void note_use_of(Stream stream);

  std::byte* place_input(size_t input, const TensorView& given, Stream stream);
  std::byte* place_output(size_t output, const TensorView& given, Stream stream);
  void check_room(size_t port) const;
  void check_address(size_t port) const;
  std::string describe_port(size_t port) const;

  std::vector<Tensor> allocate_outputs() const;
  std::vector<Tensor> run_in_place(std::span<const Tensor* const> inputs);
  std::vector<Tensor> run_through_mirrors(std::span<const Tensor* const> inputs);

  PlanStore& store_;
  const Graph& graph_;
  const size_t input_count_;
  const Signature signature_;
  Device& device_;
  std::shared_ptr<void> own_stream_;
  Pipeline pipeline_;
  std::vector<Stream> busy_streams_;

  bool takes_any_room_ = false;
  bool is_prepared_ = false;  ///< Whether the pipeline is, for the inputs' shapes below.
  bool has_results_ = false;  ///< Whether the outputs below are those of an enqueue().
  // By port.
  std::vector<Dims> shapes_;
  std::vector<int64_t> bytes_;
  std::vector<std::byte*> addresses_;
  std::vector<TensorView> given_;  ///< The caller's buffers for outputs that may be computed elsewhere.
  std::vector<Mirror> mirrors_;
};

}  // namespace eaves::api
