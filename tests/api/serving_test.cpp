// Custom operators, refitting and the caller's memory, as a C++ program uses them. Python's tests have the variety.
#include "api/devices.h"
#include "api/models.h"
#include "base/expect_error.h"
#include "eaves/operators.h"
#include "eaves/refit.h"

namespace eaves {
namespace {

template <class Function>
Tensor mapped(const Tensor& tensor, const Function& function) {
  Tensor result = tensor.clone();
  for (float& element : std::span(result.mutable_data<float>(), result.element_count())) element = function(element);
  return result;
}

class Serving : public OnEachDevice {
 protected:
  void TearDown() override { unregister_operator("Square"); }

  static Engine built(Bytes model) {
    BuildOptions options;
    options.device = GetParam();
    options.cache = "none";
    options.precision = Precision::Fp32;
    options.effort = 0;
    options.profiles = {{.dims = {{"N", {1, 2, 8}}}}};
    return build(std::move(model), options);
  }

  static void expect_squares() {
    const Engine engine = built(OnnxWriter().input("x", {"N", 50}).node("Square", {"x"}, "y").output("y").bytes());
    for (const int batch : {8, 1}) {
      const Tensor x = random_tensor({batch, 50}, batch);
      EXPECT_EQ(relative_error(engine.run({{"x", x}}).at("y"), mapped(x, [](float v) { return v * v; })), 0);
    }
  }
};

TEST_P(Serving, ADecompositionDefinesAnOperator) {
  CustomOperator square{"Square"};
  square.decompose = [](Decomposition& parts, const OperatorNode& node) {
    return std::vector{parts.apply("Mul", {node.inputs[0], node.inputs[0]})};
  };
  register_operator(square);
  expect_squares();
}

TEST_P(Serving, AHostFunctionAndAKernelDefineAnOperator) {
  CustomOperator square{"Square"};
  square.infer = [](const OperatorNode& node) { return std::vector<OperandType>{node.inputs[0]}; };
  square.host = [](const std::vector<Tensor>& inputs, const OperatorAttributes&) {
    return std::vector{mapped(inputs[0], [](float v) { return v * v; })};
  };
  square.cuda = [](const OperatorNode& node) {
    const Size count = node.inputs[0].shape[0] * node.inputs[0].shape[1];
    return CudaKernel{R"(extern "C" __global__ void square(const float* x, float* y, int count) {
                           const int i = blockIdx.x * 128 + threadIdx.x;
                           if (i < count) y[i] = x[i] * x[i];
                         })",
                      "square",
                      {(count + 127) / 128, 1, 1},
                      {128, 1, 1},
                      {count}};
  };
  register_operator(square);
  expect_squares();
}

TEST_P(Serving, ARefitLeavesTheOldEngineAlone) {
  const Engine engine = built(ConvModel::bytes());
  const auto twice = [](float v) { return 2 * v; };
  const Engine refitted = refit(engine, {{"weights", mapped(weights_of(engine).at("weights"), twice)}});
  const Tensor image = ConvModel::image(3, 1);
  const Tensor expected = ConvModel::expected(image).at("features");
  EXPECT_LT(relative_error(refitted.run({{"image", image}}).at("features"), mapped(expected, twice)), 1e-5);
  EXPECT_LT(relative_error(engine.run({{"image", image}}).at("features"), expected), 1e-5);
  EXPECT_ERROR(std::ignore = refit(engine, {{"weights", image}}), BadInput, "weight 'weights' is float32");
}

TEST_P(Serving, AContextWorksInTheCallersMemory) {
  const Engine engine = built(ConvModel::bytes());
  const DeviceBuffer arena = engine.allocate(engine.arena_bytes());
  const DeviceStream stream = engine.create_stream();
  Context context = engine.create_context();
  context.use_arena(arena.data(), arena.size());

  // The first and the third of three images.
  Tensor images = ConvModel::image(3, 1);
  const int64_t image_bytes = static_cast<int64_t>(images.byte_size()) / 3;
  const TensorView input{
      images.mutable_data(), DType::Float32, {2, 32, 6, 6}, {2 * image_bytes, 144, 24, 4}, /*on_host=*/true};
  std::vector<std::shared_ptr<void>> pinned;
  std::vector<TensorView> outputs;
  for (const Dims& shape : context.output_shapes({input.shape})) {
    pinned.push_back(engine.allocate_pinned(Tensor(DType::Float32, shape).byte_size()));
    outputs.push_back({.data = pinned.back().get(), .shape = shape, .on_host = true});
  }
  context.enqueue({input}, outputs, stream.handle());
  context.wait();

  const Tensor expected = ConvModel::expected(images).at("pooled");
  const auto row = [](const void* rows, int index) {
    return Tensor::borrow(DType::Float32, {64}, static_cast<const float*>(rows) + ptrdiff_t{64} * index);
  };
  for (const int i : {0, 1}) EXPECT_LT(relative_error(row(outputs[1].data, i), row(expected.data(), 2 * i)), 1e-5);
}

INSTANTIATE_TEST_SUITE_P(Devices, Serving, testing::Values("cpu", "cuda"), OnEachDevice::name);

}  // namespace
}  // namespace eaves
