// Sixteen threads share an engine, and get the bits that one thread gets. scripts/sanitize-threads looks for races
// here.
#include <cstring>
#include <latch>
#include <thread>

#include "api/devices.h"
#include "api/models.h"
#include "base/temporary_folder.h"

namespace eaves {
namespace {

constexpr int kThreads = 16;
constexpr int kRequests = 4;

bool have_equal_bits(const NamedTensors& a, const NamedTensors& b) {
  return std::ranges::equal(a, b, [](const auto& one, const auto& other) {
    const Tensor &x = one.second, &y = other.second;
    return x.shape() == y.shape() && (x.byte_size() == 0 || std::memcmp(x.data(), y.data(), x.byte_size()) == 0);
  });
}

class Threads : public OnEachDevice {
 protected:
  Engine engine_of(const Bytes& model, std::vector<Profile> profiles) const {
    BuildOptions options;
    options.device = GetParam();
    options.cache = cache_ / "cache";
    options.threads = 3;  // So that the requests also compete for the pool's workers.
    options.log = [](LogLevel, std::string_view) {};
    options.precision = Precision::Fp32;
    options.effort = 0;
    options.profiles = std::move(profiles);
    return build(model, options);
  }

  /// The threads start at once, on an engine that has met no request. Each has a context, and also calls Engine::run.
  static void expect_as_alone(const Engine& engine, const std::function<NamedTensors(int number)>& request) {
    std::vector<NamedTensors> requests;
    requests.reserve(kRequests);
    for (int number = 0; number < kRequests; ++number) requests.push_back(request(number));

    std::array<std::array<NamedTensors, kRequests>, kThreads> outputs;
    std::latch start(kThreads);
    std::array<std::jthread, kThreads> threads;
    for (int thread = 0; thread < kThreads; ++thread) {
      threads[thread] = std::jthread([&, thread] {
        start.arrive_and_wait();
        Context context = engine.create_context();
        for (int turn = 0; turn < kRequests; ++turn) {
          const int number = (thread + turn) % kRequests;
          outputs[thread][number] = context.run(requests[number]);
          if (turn % 2 == 1) {
            EXPECT_TRUE(have_equal_bits(engine.run(requests[number]), outputs[thread][number]));
          }
          if (turn == thread) {
            EXPECT_FALSE(engine.serialize().empty());
          }
        }
      });
    }
    for (std::jthread& thread : threads) thread.join();

    for (int number = 0; number < kRequests; ++number) {
      const NamedTensors alone = engine.run(requests[number]);
      for (const auto& own : outputs) EXPECT_TRUE(have_equal_bits(own[number], alone)) << "request " << number;
    }
  }

 private:
  const TemporaryFolder cache_;
};

NamedTensors images_of_any_size(int number) {
  return {{"image", ConvModel::image(1 + number % 2, number, 2 + number)}};
}

NamedTensors rows(int number) { return {{"x", random_tensor({3 + number, 16}, number)}}; }

TEST_P(Threads, WithFixedShapes) {
  expect_as_alone(engine_of(ConvModel::bytes(4), {{.dims = {{"N", 2}}}}),
                  [](int number) -> NamedTensors { return {{"image", ConvModel::image(2, number, 4)}}; });
}

TEST_P(Threads, WithShapesInTwoProfiles) {
  const auto up_to = [](int64_t side) {
    return Profile{.dims = {{"N", {1, 1, 2}}, {"height", {1, side, side}}, {"width", {1, side, side}}}};
  };
  expect_as_alone(engine_of(ConvModel::bytes(0), {up_to(3), up_to(5)}), images_of_any_size);
}

TEST_P(Threads, WhileTheEngineGainsPlans) { expect_as_alone(engine_of(ConvModel::bytes(0), {}), images_of_any_size); }

TEST_P(Threads, WithAttentionAndSizesThatDependOnData) {
  const Bytes model = OnnxWriter()
                          .input("x", {"N", 16})
                          .node("Transpose", {"x"}, "keys")
                          .node("MatMul", {"x", "keys"}, "scores")
                          .node("Softmax", {"scores"}, "shares")
                          .node("MatMul", {"shares", "x"}, "mixed")
                          .node("Round", {"mixed"}, "rounded")
                          .node("Unique", {"rounded"}, "distinct")
                          .node("NonZero", {"distinct"}, "places")
                          .output("mixed")
                          .output("places")
                          .bytes();
  expect_as_alone(engine_of(model, {{.dims = {{"N", {1, 4, 8}}}}}), rows);
}

TEST_P(Threads, WhileTheModelIsLoweredForEachRequest) {
  // The rank of the result depends on whether N is 1.
  const Bytes model =
      OnnxWriter().input("x", {"N", 16}).node("Squeeze", {"x"}, "s").node("Softmax", {"s"}, "y").output("y").bytes();
  expect_as_alone(engine_of(model, {}), [](int number) { return rows(number - 2); });
}

INSTANTIATE_TEST_SUITE_P(Devices, Threads, testing::Values("reference", "cpu", "cuda"), OnEachDevice::name);

}  // namespace
}  // namespace eaves
