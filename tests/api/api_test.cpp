// The public API, as a program uses it.
#include <cmath>
#include <cstring>
#include <thread>

#include "api/devices.h"
#include "api/models.h"
#include "base/expect_error.h"
#include "base/temporary_folder.h"

namespace eaves {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;

std::string_view as_text(const Bytes& bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

bool have_equal_bits(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && std::memcmp(a.data(), b.data(), a.byte_size()) == 0;
}

void expect_right(const NamedTensors& outputs, const Tensor& image, double tolerance = 1e-5) {
  for (const auto& [name, expected] : ConvModel::expected(image))
    EXPECT_LT(relative_error(outputs.at(name), expected), tolerance) << name;
}

void expect_runs(const Engine& engine, const Tensor& image) { expect_right(engine.run({{"image", image}}), image); }

/// Options that keep out of the user's cache, and collect the notices.
class Options {
 protected:
  template <class Kind>
  Kind options_for(const std::string& device) {
    Kind options;
    options.device = device;
    options.cache = cache_ / "cache";
    options.log = [this](LogLevel level, std::string_view message) {
      if (level != LogLevel::Debug) notices_.emplace_back(message);
    };
    return options;
  }

  BuildOptions building(const std::string& device, SizeRange batch = {1, 2, 8}) {
    auto options = options_for<BuildOptions>(device);
    options.precision = Precision::Fp32;
    options.effort = 1;
    options.profiles = {{.dims = {{"N", batch}}}};
    return options;
  }

  LoadOptions loading(const std::string& device, Replan replan = Replan::Never) {
    auto options = options_for<LoadOptions>(device);
    options.replan = replan;
    return options;
  }

  std::vector<std::string> notices_;
  const TemporaryFolder folder_;

 private:
  static inline const TemporaryFolder cache_;
};

/// A request in buffers of its own, each at an offset into its allocation. The outputs start as NaN, and are followed
/// by a guard that must stay so.
class DeviceRequest {
 public:
  DeviceRequest(const Engine& engine, Context& context, const Tensor& input, size_t offset)
      : engine_(engine), context_(context), offset_(offset), inputs_{place(input, input.shape())} {
    for (const Dims& shape : context.output_shapes({input.shape()})) {
      Tensor& host =
          results_.emplace_back(DType::Float32, Dims{Tensor(DType::Float32, shape).element_count() + kGuard});
      std::fill_n(host.mutable_data<float>(), host.element_count(), NAN);
      outputs_.push_back(place(host, shape));
    }
    context.wait();
  }

  void enqueue() { context_.enqueue(inputs_, outputs_); }

  NamedTensors results() {
    NamedTensors named;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      context_.enqueue_copy(results_[i].mutable_data(), outputs_[i].data, results_[i].byte_size());
      context_.wait();
      EXPECT_THAT(std::span(results_[i].data<float>(), results_[i].element_count()).last(kGuard).front(),
                  testing::IsNan());
      named[engine_.outputs()[i].name] = Tensor::borrow(DType::Float32, outputs_[i].shape, results_[i].data()).clone();
    }
    return named;
  }

 private:
  static constexpr int64_t kGuard = 4;

  TensorView place(const Tensor& content, const Dims& shape) {
    void* address =
        static_cast<char*>(buffers_.emplace_back(engine_.allocate(offset_ + content.byte_size())).data()) + offset_;
    context_.enqueue_copy(address, content.data(), content.byte_size());
    return {address, content.dtype(), shape};
  }

  const Engine& engine_;
  Context& context_;
  size_t offset_;
  std::vector<DeviceBuffer> buffers_;
  std::vector<Tensor> results_;
  std::vector<TensorView> inputs_, outputs_;
};

/// Enqueues all the inputs back to back on one context, and only then reads the results.
std::vector<NamedTensors> serve_from_moving_buffers(const Engine& engine, const std::vector<Tensor>& inputs) {
  Context context = engine.create_context();
  std::vector<DeviceRequest> requests;
  for (const Tensor& input : inputs) requests.emplace_back(engine, context, input, 16 * requests.size());
  for (DeviceRequest& request : requests) request.enqueue();
  std::vector<NamedTensors> results;
  for (DeviceRequest& request : requests) results.push_back(request.results());
  return results;
}

const Dims kBatches = {1, 2, 3, 4, 5, 6, 7, 8, 8, 1};

class Api : public OnEachDevice, protected Options {
 protected:
  const std::string device_ = GetParam();
};

INSTANTIATE_TEST_SUITE_P(On, Api, testing::Values("reference", "cpu", "cuda"), OnEachDevice::name);

TEST_P(Api, ALoadedEngineRepeatsTheBuiltOneBitForBit) {
  const Engine built = build(ConvModel::bytes(), building(device_));
  built.save(folder_ / "a.engine");
  const Tensor image = ConvModel::image(3, 1);
  const NamedTensors first = built.run({{"image", image}});
  expect_right(first, image);

  for (const Engine& engine :
       {built, load(folder_ / "a.engine", loading(device_)), load(built.serialize(), loading(device_))}) {
    for (const auto& [name, output] : engine.run({{"image", image}}))
      EXPECT_TRUE(have_equal_bits(output, first.at(name)));
    EXPECT_TRUE(as_text(engine.serialize()) == folder_.read("a.engine"));
  }
  EXPECT_THAT(notices_, IsEmpty());
}

TEST_P(Api, OneEngineServesBatchesOneToEightFromMovingBuffers) {
  std::vector<Tensor> images;
  for (const int64_t batch : kBatches) images.push_back(ConvModel::image(batch, images.size()));
  for (const auto& [precision, tolerance] :
       {std::pair(Precision::Fp32, 1e-5), {Precision::Tf32, 2e-3}, {Precision::Fp16, 1e-2}}) {
    BuildOptions options = building(device_);
    options.precision = precision;
    const std::vector<NamedTensors> results = serve_from_moving_buffers(build(ConvModel::bytes(), options), images);
    for (size_t i = 0; i < images.size(); ++i) expect_right(results[i], images[i], tolerance);
  }
}

TEST_P(Api, OneResnet50ServesBatchesOneToEightFromMovingBuffers) {
  const char* model = std::getenv("EAVES_TEST_RESNET50");
  if (model == nullptr) GTEST_SKIP() << "set EAVES_TEST_RESNET50 to the resnet50.onnx that bench/models.py writes";
  const Engine oracle = build(model, building("reference", 8));
  Dims shape;
  for (const SizeRange& size : oracle.inputs()[0].shape) shape.push_back(size.max);
  const Tensor images = random_tensor(shape, 1);
  const Tensor logits = oracle.run({{"image", images}}).at("logits");
  // Each batch starts with another image, so that a result left over from the last one is wrong.
  const auto last_rows = [](const Tensor& all, int64_t count) {
    Dims rows = all.shape();
    rows[0] = count;
    return Tensor::borrow(all.dtype(), rows, all.data() + all.byte_size() / 8 * (8 - count));
  };

  BuildOptions options = building(device_, {1, 4, 8});
  options.precision = Precision::Fp16;
  build(model, options).save(folder_ / "resnet50.engine");
  std::vector<Tensor> inputs;
  for (const int64_t batch : kBatches) inputs.push_back(last_rows(images, batch));
  const auto results = serve_from_moving_buffers(load(folder_ / "resnet50.engine", loading(device_)), inputs);
  for (size_t i = 0; i < results.size(); ++i)
    EXPECT_LT(relative_error(results[i].at("logits"), last_rows(logits, kBatches[i])), 1e-2) << "batch " << kBatches[i];
}

TEST_P(Api, ThreadsShareAnEngineWhileItGainsPlans) {
  BuildOptions options = building(device_);
  options.profiles.clear();
  const Engine engine = build(ConvModel::bytes(), options);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 6; ++thread) {
    threads.emplace_back([&, thread] {
      const Tensor image = ConvModel::image(1 + thread % 3, thread);
      Context context = engine.create_context();
      const NamedTensors first = context.run({{"image", image}});
      expect_right(first, image);
      for (int round = 0; round < 20; ++round) {
        const NamedTensors again = round % 2 == 0 ? engine.run({{"image", image}}) : context.run({{"image", image}});
        EXPECT_TRUE(have_equal_bits(again.at("features"), first.at("features")));
      }
    });
  }
  threads.clear();
  EXPECT_EQ(std::ranges::count_if(notices_, testing::Matches(HasSubstr("building for this request"))), 2);
}

TEST_P(Api, AnEmptyBatchGivesEmptyOutputs) {
  const Engine engine = build(ConvModel::bytes(), building(device_, {0, 2, 2}));
  for (const int64_t batch : {0, 2, 0}) expect_runs(engine, ConvModel::image(batch, 1));
}

TEST_P(Api, TooLittleMemoryIsAnErrorThatLeavesTheDeviceUsable) {
  const Engine small = build(ConvModel::bytes(), building(device_));
  EXPECT_ERROR(small.allocate(size_t{1} << 50), Resource, "memory");

  // At the largest batch, each tensor would take a petabyte.
  const Bytes model = OnnxWriter()
                          .input("x", {"N", 1 << 18})
                          .node("Softmax", {"x"}, "p")
                          .node("Softmax", {"p"}, "y")
                          .output("y")
                          .bytes();
  EXPECT_ERROR(build(model, building(device_, {1, 1, 1 << 30})).run({{"x", random_tensor({1, 1 << 18}, 1)}}), Resource,
               "smaller");
  expect_runs(small, ConvModel::image(2, 1));
}

TEST_P(Api, AnIndexOutOfRangeFailsOnlyItsOwnRequest) {
  const Tensor table = random_tensor({5}, 1);
  const Bytes model = OnnxWriter()
                          .input("i", {"N"}, DType::Int64)
                          .weight("table", table)
                          .node("Gather", {"table", "i"}, "y")
                          .output("y")
                          .bytes();
  const Engine engine = build(model, building(device_));
  const auto look_up = [&](int64_t index) {
    return *engine.run({{"i", Tensor::borrow(DType::Int64, {1}, &index)}}).at("y").data<float>();
  };
  EXPECT_ERROR(look_up(1LL << 40), BadInput, "out of range");
  EXPECT_EQ(look_up(-2), table.data<float>()[3]);
}

TEST_P(Api, AContextKeepsItsEngineAlive) {
  Context context = build(ConvModel::bytes(), building(device_)).create_context();
  const Tensor image = ConvModel::image(1, 1);
  expect_right(context.run({{"image", image}}), image);
}

TEST_P(Api, APlanForAnotherDeviceIsBuiltFromTheLastingPart) {
  const Bytes file = build(ConvModel::bytes(), building(device_)).serialize();
  if (device_ == "cuda") {
    EXPECT_ERROR(load(file, loading("reference")), BadInput, "--replan auto");
    expect_runs(load(file, loading("reference", Replan::Auto)), ConvModel::image(2, 1));
    const Bytes both = build(file, options_for<BuildOptions>("reference")).serialize();
    for (const char* device : {"cuda", "reference"}) expect_runs(load(both, loading(device)), ConvModel::image(2, 1));
  }
  expect_runs(load(file, loading(device_, Replan::Always)), ConvModel::image(2, 1));
}

class Reference : public testing::Test, protected Options {
 protected:
  Engine conv_engine() { return build(ConvModel::bytes(), building("reference")); }
};

TEST_F(Reference, AnEngineDescribesItself) {
  BuildOptions options = building("reference");
  options.metadata = {{"commit", "abc"}};
  const Engine engine = load(build(ConvModel::bytes(), options).serialize(), loading("reference"));
  EXPECT_EQ(engine.device(), "reference");
  EXPECT_THAT(engine.inputs().at(0).shape, ElementsAre(SizeRange(1, 2, 8), 32, 6, 6));
  EXPECT_THAT(engine.inputs().at(0).dim_names, ElementsAre("N", "", "", ""));
  EXPECT_EQ(engine.outputs().at(1).name, "pooled");
  EXPECT_THAT(engine.outputs().at(1).shape, ElementsAre(SizeRange(1, 2, 8), 64, 1, 1));
  EXPECT_THAT(engine.metadata(), ElementsAre(Pair("author", "tests"), Pair("commit", "abc")));
  EXPECT_EQ(engine.options().precision, Precision::Fp32);
  EXPECT_THAT(engine.plan().steps.at(0).source_nodes, Contains("make_sums"));
  EXPECT_EQ(engine.plan().weight_bytes, 64 * 32 * 9 * 4);
}

TEST_F(Reference, EachRequestPicksItsProfile) {
  BuildOptions options = building("reference", {1, 1, 2});
  options.profiles.push_back({.shapes = {{"image", {{4, 4, 5}, 32, 6, 6}}}});
  const Engine engine = load(build(ConvModel::bytes(), options).serialize(), loading("reference"));
  for (const int64_t batch : {5, 1, 4}) expect_runs(engine, ConvModel::image(batch, 1));
  EXPECT_ERROR(engine.run({{"image", ConvModel::image(3, 1)}}), BadInput, "is 3, but profile 1 takes 4 to 5");
}

TEST_F(Reference, FreeSizesComeFromTheFirstRequest) {
  const Engine engine = build(ConvModel::bytes(0), building("reference"));
  EXPECT_ERROR(engine.serialize(), Usage, "leaves 'height' and 'width' free");
  expect_runs(engine, ConvModel::image(2, 1, 4));
  EXPECT_THAT(notices_, ElementsAre(HasSubstr("height=4")));
  expect_runs(load(engine.serialize(), loading("reference")), ConvModel::image(8, 1, 4));
}

TEST_F(Reference, AnEngineIsRebuiltForAnotherRange) {
  const Engine engine = build(conv_engine().serialize(), building("reference", {9, 9, 10}));
  expect_runs(engine, ConvModel::image(10, 1));
}

TEST_F(Reference, OtherTensorsCanBeOutputs) {
  BuildOptions options = building("reference");
  options.outputs = {"sums"};
  EXPECT_THAT(build(ConvModel::bytes(), options).run({{"image", ConvModel::image(1, 1)}}),
              ElementsAre(testing::Key("sums")));
}

TEST_F(Reference, OverwritingTheModelLeavesItsEngineAlone) {
  const Bytes model = ConvModel::bytes();
  const Engine engine = build(folder_.write("a.onnx", as_text(model)), building("reference"));
  folder_.write("a.onnx", std::string(model.size(), '\0'));
  expect_runs(engine, ConvModel::image(1, 1));
}

TEST_F(Reference, AFailedBuildOrSaveLeavesTheOldFileUntouched) {
  const std::string path = folder_.write("a.engine", "old");
  const Bytes unknown = OnnxWriter().input("x", {"N"}).node("Frobnicate", {"x"}, "y").output("y").bytes();
  EXPECT_ERROR(build(unknown, building("reference")).save(path), Unsupported, "Frobnicate");
  BuildOptions cancelled = building("reference");
  cancelled.progress = [](const Progress&) { return false; };
  EXPECT_ERROR(build(ConvModel::bytes(), cancelled).save(path), Cancelled, "cancelled");
  EXPECT_ERROR(build(ConvModel::bytes(0), building("reference")).save(path), Usage, "--dim");
  EXPECT_EQ(folder_.read("a.engine"), "old");
  EXPECT_EQ(folder_.file_count(), 1);
}

TEST_F(Reference, BadFilesAreNamedWithTheirCause) {
  const std::string engine(as_text(conv_engine().serialize()));
  std::string damaged = engine;
  damaged[damaged.size() / 2] ^= 1;
  const auto open = [&](std::string_view content) { load(folder_.write("a", content), loading("reference")); };
  EXPECT_ERROR(load(folder_ / "absent", loading("reference")), BadInput, "absent': no such file");
  EXPECT_ERROR(open(""), BadInput, "a': the file is empty");
  EXPECT_ERROR(open(engine.substr(0, 1000)), BadInput, "a': the engine file is truncated: it has 1000 of");
  EXPECT_ERROR(open(damaged), BadInput, "a': the engine file is damaged");
  EXPECT_ERROR(open("Dear diary,"), BadInput, "neither an ONNX model nor an eaves engine");
  EXPECT_ERROR(open("ftrt and so on"), BadInput, "a TensorRT plan");
  EXPECT_ERROR(open("version https://git-lfs.github.com/spec/v1"), BadInput, "git lfs pull");
  EXPECT_ERROR(open(as_text(ConvModel::bytes())), BadInput, "not an engine; build it first");
  EXPECT_ERROR(build(folder_.write("a", as_text(ConvModel::bytes()).substr(0, 999)), building("reference")), BadInput,
               "truncated");
}

TEST_F(Reference, BadOptionsAreRefused) {
  const auto build_with = [&](const Profile& profile) {
    BuildOptions options = building("reference");
    options.profiles = {profile};
    build(ConvModel::bytes(), options);
  };
  EXPECT_ERROR(build_with({.dims = {{"batch", 2}}}), BadInput, "the named dimensions are: 'N'");
  EXPECT_ERROR(build_with({.dims = {{"N", {4, 2, 8}}}}), Usage, "MIN <= OPT <= MAX");
  EXPECT_ERROR(build_with({.shapes = {{"x", {1}}}}), BadInput, "the inputs are: 'image'");
  EXPECT_ERROR(build_with({.shapes = {{"image", {1, 3, 6, 6}}}}), BadInput, "is fixed at 32");
  EXPECT_ERROR(build(ConvModel::bytes(), building("gpu")), Usage, "the choices are auto, cuda");
  EXPECT_ERROR(build(ConvModel::bytes(), building("cuda:999")), Resource, "GPU");
}

TEST_F(Reference, BadRequestsAreRefused) {
  const Engine engine = conv_engine();
  const Tensor image = ConvModel::image(1, 1);
  EXPECT_ERROR(engine.run({{"picture", image}}), BadInput, "no input named 'picture'; the inputs are: 'image'");
  EXPECT_ERROR(engine.run({}), BadInput, "'image' is missing");
  EXPECT_ERROR(engine.run({{"image", Tensor(DType::Float64, image.shape())}}), BadInput,
               "must be float32, but is float64");
  EXPECT_ERROR(engine.run({{"image", image.reshaped({32, 6, 6})}}), BadInput, "must have the shape [N, 32, 6, 6]");
  EXPECT_ERROR(engine.run({{"image", ConvModel::image(9, 1)}}), BadInput, "is 9, but the engine takes 1 to 8");
  expect_runs(engine, image);
}

TEST_F(Reference, BadBuffersAreRefused) {
  const Engine engine =
      build(OnnxWriter().input("x", {"N"}).node("Relu", {"x"}, "y").output("y").bytes(), building("reference"));
  Context context = engine.create_context();
  const DeviceBuffer memory = engine.allocate(256);
  const auto at = [&](int offset, int64_t size = 8) {
    return TensorView{static_cast<char*>(memory.data()) + offset, DType::Float32, {size}};
  };
  EXPECT_ERROR(context.enqueue({at(0)}, {}), Usage, "number of outputs must be 1");
  EXPECT_ERROR(context.enqueue({at(0)}, {at(64, 7)}), BadInput, "output 'y' has the shape [8]");
  EXPECT_ERROR(context.enqueue({at(4)}, {at(64)}), Usage, "not a multiple of 16");
  EXPECT_ERROR(context.enqueue({at(0)}, {at(16)}), Usage, "output 'y' overlaps input 'x'");
  EXPECT_ERROR(context.enqueue({at(0)}, {{nullptr, DType::Float32, {8}}}), Usage, "null pointer");
}

}  // namespace
}  // namespace eaves
