// Plans over two devices, with control flow and pauses.
#include "api/devices.h"
#include "base/elements.h"
#include "base/expect_error.h"
#include "ops/data_sizes.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "runtime/networks.h"
#include "runtime/simulated_device.h"

namespace eaves {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::Field;
using testing::Pointwise;

Tensor scalar(int64_t value) { return tensor_of_integers(DType::Int64, {}, Dims{value}); }
Tensor floats(const std::vector<double>& values) {
  return tensor_of_reals(DType::Float32, {std::ssize(values)}, values);
}

void expect_loops(const Engine& engine, int64_t batch, int64_t trips, bool flip) {
  const NamedTensors inputs = loop_inputs(batch, trips, flip);
  EXPECT_THAT(reals_of(engine.run(inputs).at("y")), Pointwise(DoubleNear(1e-4), looped(inputs))) << trips << " trips";
}

/// Of "x" [N], "doubled" is all and "head" the first "count", both times 2. "ramp" counts up to the last of those.
Graph pausing_network() {
  Graph graph;
  graph.set_origin({std::make_shared<SourceNode>(SourceNode{"keep", "Slice", 0})});
  Value* doubled = ops::map(graph, [](Expr x) { return x * 2; }, graph.add_input("x", {DType::Float32, {kBatch}}));
  const Expr count = ops::read_count(graph, graph.add_input("count", {DType::Int64, {}}), kBatch);
  Value* head = ops::slice(graph, doubled, {0}, {1}, {count});
  Value* padded = ops::concat(graph, {graph.add_constant(floats({0})), head}, 0);
  Value* last =
      ops::map(graph, [](Expr x) { return cast(DType::Int64, x); }, ops::slice(graph, padded, {count}, {1}, {1}));
  graph.add_output("doubled", doubled);
  graph.add_output("head", head);
  graph.add_output("ramp", ops::generate(graph, {ops::read_count(graph, last)}, Expr::argument(0, DType::Int64)));
  return graph;
}

/// "y" is the elements of "x" [N] at "indices" [N].
Graph gathering_network() {
  Graph graph;
  Value* x = graph.add_input("x", {DType::Float32, {kBatch}});
  graph.add_output("y", ops::gather(graph, x, graph.add_input("indices", {DType::Int64, {kBatch}}), 0));
  return graph;
}

/// Keeps device copies of host tensors.
class Uploads {
 public:
  explicit Uploads(const Engine& engine) : engine_(engine), context_(engine.create_context()) {}

  TensorView operator()(const Tensor& tensor) {
    void* data = buffers_.emplace_back(engine_.allocate(tensor.byte_size())).data();
    context_.enqueue_copy(data, tensor.data(), tensor.byte_size());
    context_.wait();
    return {data, tensor.dtype(), tensor.shape()};
  }

  std::vector<double> read(const TensorView& view) {
    Tensor tensor(view.dtype, view.shape);
    context_.enqueue_copy(tensor.mutable_data(), view.data, tensor.byte_size());
    context_.wait();
    return reals_of(tensor);
  }

 private:
  Engine engine_;
  Context context_;
  std::vector<DeviceBuffer> buffers_;
};

class Execution : public OnEachDevice {
 protected:
  std::shared_ptr<Backend> backend() const {
    if (GetParam() == "reference") return reference_backend();
    if (GetParam() == "simulated") return without_reductions(reference_backend(), std::make_shared<SimulatedDevice>());
    const std::shared_ptr<Device> gpu = cuda::open_device();
    return without_reductions(cuda::backend_for(gpu), gpu);
  }

  Engine saved_and_loaded(Graph graph) const {
    std::vector<std::byte> file = build_on(backend(), std::move(graph)).serialize();
    if (GetParam() == "simulated") return load_on(backend(), std::move(file));
    return load(std::move(file), {{.device = GetParam(), .cache = "none"}, Replan::Never});
  }
};

INSTANTIATE_TEST_SUITE_P(On, Execution, testing::Values("reference", "simulated", "cuda"), OnEachDevice::name);

TEST_P(Execution, APlanWithHostStepsAndALoopSavesLoadsAndRuns) {
  const Engine engine = saved_and_loaded(loop_network());
  const std::string host = GetParam() == "reference" ? "reference" : "cpu";
  EXPECT_THAT(engine.plan().steps,
              AllOf(Contains(Field(&StepInfo::tactic, "loop")), Contains(Field(&StepInfo::tactic, "if")),
                    Contains(Field(&StepInfo::device, GetParam())), Contains(Field(&StepInfo::device, host))));
  for (const int64_t trips : {3, 0, 1, 2, 100, -1}) expect_loops(engine, 1 + (trips + 4) % 8, trips, trips % 2 == 0);
}

TEST_P(Execution, RequestsWithHostStepsFollowOneAnotherWithoutAWait) {
  const Engine engine = saved_and_loaded(loop_network());
  Context context = engine.create_context();
  Uploads upload(engine);
  std::vector<std::pair<NamedTensors, TensorView>> requests;
  for (const int64_t batch : {8, 1, 5}) {
    const NamedTensors inputs = loop_inputs(batch, batch % 3, batch == 1);
    const TensorView y = requests.emplace_back(inputs, upload(Tensor(DType::Float32, {batch, 4}))).second;
    context.enqueue({upload(inputs.at("x")), upload(inputs.at("trips")), upload(inputs.at("flip"))}, {y});
  }
  context.wait();
  for (const auto& [inputs, y] : requests) EXPECT_THAT(upload.read(y), Pointwise(DoubleNear(1e-4), looped(inputs)));
}

TEST_P(Execution, SizesComeFromData) {
  const Engine engine = saved_and_loaded(pausing_network());
  EXPECT_FALSE(engine.outputs()[0].depends_on_data);
  EXPECT_TRUE(engine.outputs()[1].depends_on_data);
  EXPECT_EQ(engine.outputs()[1].shape[0].max, 8);

  const std::vector<double> x = {1, 700, 2, 0};
  for (const int64_t count : {3, 0, 2, 4, 1}) {
    const NamedTensors outputs = engine.run({{"x", floats(x)}, {"count", scalar(count)}});
    std::vector<double> head = {2, 1400, 4, 0};
    EXPECT_EQ(reals_of(outputs.at("doubled")), head);
    head.resize(count);
    EXPECT_EQ(reals_of(outputs.at("head")), head);
    std::vector<double> ramp(count == 0 ? 0 : static_cast<size_t>(head.back()));
    std::iota(ramp.begin(), ramp.end(), 0);
    EXPECT_EQ(reals_of(outputs.at("ramp")), ramp);
  }
  EXPECT_ERROR(engine.run({{"x", floats(x)}, {"count", scalar(5)}}), BadInput, "'keep' (Slice) finds a size of 5");
  EXPECT_THAT(reals_of(engine.run({{"x", floats({1})}, {"count", scalar(1)}}).at("ramp")), ElementsAre(0, 1));
}

TEST_P(Execution, WaitReportsSizesThatDependOnData) {
  const Engine engine = saved_and_loaded(pausing_network());
  Context context = engine.create_context();
  Uploads upload(engine);
  EXPECT_THAT(context.output_shapes({{3}, {}}), ElementsAre(Dims{3}, Dims{kSizeFromData}, Dims{kSizeFromData}));

  const std::vector<TensorView> inputs = {upload(floats({5, 1.5, 9})), upload(scalar(2))};
  const TensorView doubled = upload(floats({-1, -1, -1}));
  const TensorView roomy = upload(floats({-1, -1, -1}));
  context.enqueue(inputs, {doubled, roomy, {.dtype = DType::Int64}});
  const std::vector<TensorView> results = context.wait();
  EXPECT_THAT(upload.read(results.at(0)), ElementsAre(10, 3, 18));
  EXPECT_THAT(upload.read(results.at(1)), ElementsAre(10, 3));
  EXPECT_THAT(upload.read(results.at(2)), ElementsAre(0, 1, 2));
  EXPECT_EQ(results.at(1).data, roomy.data);

  const TensorView exact = upload(floats({-1, -1}));
  context.enqueue(inputs, {doubled, exact, {.dtype = DType::Int64}});
  EXPECT_EQ(context.wait().at(1).data, exact.data);
  EXPECT_THAT(upload.read(exact), ElementsAre(10, 3));
  context.enqueue(inputs, {doubled, upload(floats({0})), {.dtype = DType::Int64}});
  EXPECT_ERROR(context.wait(), BadInput, "'head' has the shape [2] for these inputs, but its buffer holds only [1]");
}

TEST_P(Execution, ABoundedCountIsReadOnlyByWait) {
  Graph graph;
  Value* x = graph.add_input("x", {DType::Float32, {kBatch}});
  const Expr count = ops::read_count(graph, graph.add_input("count", {DType::Int64, {}}), kBatch);
  graph.add_output("twice", ops::broadcast(graph, ops::slice(graph, x, {0}, {1}, {count}), {2, count}));
  const Engine engine = saved_and_loaded(std::move(graph));
  EXPECT_THAT(reals_of(engine.run({{"x", floats({5, 6, 7})}, {"count", scalar(2)}}).at("twice")),
              ElementsAre(5, 6, 5, 6));

  Context context = engine.create_context();
  Uploads upload(engine);
  context.enqueue({upload(floats({5, 6, 7})), upload(scalar(4))}, {{.dtype = DType::Float32}});
  EXPECT_ERROR(context.wait(), BadInput, "finds a size of 4");
  context.enqueue({upload(floats({5, 6, 7})), upload(scalar(1))}, {{.dtype = DType::Float32}});
  const TensorView result = context.wait().at(0);
  EXPECT_EQ(result.shape, (Dims{2, 1}));
  EXPECT_THAT(upload.read(result), ElementsAre(5, 5));
}

TEST_P(Execution, TheFileHoldsThePlansForSmallCountsAndForThoseThatRequestsHaveMet) {
  int builds = 0;
  const auto run = [](const Engine& engine, double x) {
    EXPECT_EQ(engine.run({{"x", floats({x})}, {"count", scalar(1)}}).at("ramp").element_count(), 2 * x);
  };
  const auto reloaded = [&](const Engine& engine) {
    CommonOptions options{.device = GetParam(), .cache = "none"};
    options.log = [&](LogLevel, std::string_view message) { builds += message.starts_with("building"); };
    return GetParam() == "simulated" ? load_on(backend(), engine.serialize(), options)
                                     : load(engine.serialize(), {options});
  };
  const Engine engine = reloaded(build_on(backend(), pausing_network()));
  run(engine, 50);
  EXPECT_EQ(builds, 0);
  run(engine, 5000);
  EXPECT_EQ(builds, 1);
  run(reloaded(engine), 5001);
  EXPECT_EQ(builds, 1);
}

class Simulated : public testing::Test {
 protected:
  Engine engine_of(Graph graph) const {
    return build_on(without_reductions(reference_backend(), device_), std::move(graph));
  }

  const std::shared_ptr<SimulatedDevice> device_ = std::make_shared<SimulatedDevice>();
};

TEST_F(Simulated, ChangingShapeWithinAProfileAllocatesNothing) {
  const Engine looping = engine_of(loop_network());
  const Engine pausing = engine_of(pausing_network());
  const auto run_both = [&](int64_t batch) {
    expect_loops(looping, batch, batch, false);
    pausing.run({{"x", floats(std::vector<double>(batch, 3))}, {"count", scalar(batch - 1)}});
  };
  run_both(1);
  const int64_t allocations = device_->allocations;
  for (const int64_t batch : {8, 3, 1}) run_both(batch);
  EXPECT_EQ(device_->allocations, allocations);
}

TEST_F(Simulated, ProfilesShareTheirWeights) {
  const auto backend = without_reductions(reference_backend(), device_);
  build_on(backend, loop_network(), {1});
  const int64_t for_one = std::exchange(device_->allocations, 0);
  const Engine engine = build_on(backend, loop_network(), {1, 2, {3, 4, 8}});
  EXPECT_GT(for_one, 0);
  EXPECT_EQ(device_->allocations, for_one);
  for (const int64_t batch : {5, 2, 1}) expect_loops(engine, batch, 2, true);
}

TEST_F(Simulated, EnqueueDoesNotWaitAndWaitReportsAFaultOnce) {
  const Engine engine = engine_of(gathering_network());
  Context context = engine.create_context();
  Uploads upload(engine);
  const TensorView x = upload(floats({7, 9}));
  const TensorView y = upload(floats({0, 0}));
  const TensorView wild = upload(tensor_of_integers(DType::Int64, {2}, Dims{0, 2}));
  const TensorView tame = upload(tensor_of_integers(DType::Int64, {2}, Dims{1, 0}));

  const int64_t waits = device_->waits;
  context.enqueue({x, wild}, {y});
  context.enqueue({x, tame}, {y});
  EXPECT_EQ(device_->waits, waits);
  EXPECT_ERROR(context.wait(), BadInput, "out of range");
  context.wait();
  EXPECT_THAT(upload.read(y), ElementsAre(9, 7));
}

TEST_F(Simulated, AnEngineRecoversFromTooLittleMemory) {
  const Engine engine = engine_of(loop_network());
  for (const int64_t largest : {0, 16, 127}) {
    device_->largest_block = largest;
    EXPECT_ERROR(engine.run(loop_inputs(2, 1, false)), Resource, "too little");
  }
  device_->largest_block = 1 << 20;
  expect_loops(engine, 2, 1, false);
}

}  // namespace
}  // namespace eaves
