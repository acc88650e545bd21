// The differential fuzzer: random graphs, built as an engine builds them, must compute what the evaluator does.
// $EAVES_RANDOM_GRAPHS is "FIRST COUNT", the seeds to try.
#include <sstream>

#include "api/devices.h"
#include "api/runner.h"
#include "base/text.h"
#include "ops/evaluator.h"
#include "support/graphs.h"

namespace eaves {
namespace {

struct Arithmetic {
  Precision precision;
  double tolerance;
};

constexpr std::array<Arithmetic, 3> kArithmetics = {
    {{Precision::Fp32, 1e-4}, {Precision::Tf32, 2e-2}, {Precision::Fp16, 3e-2}}};
/// The fastest kernels take only layers with many channels.
constexpr std::array<int64_t, 4> kScales = {1, 2, 4, 12};

/// One engine, at each batch size that it serves.
testing::AssertionResult agrees(uint64_t seed, const api::Machine& machine) {
  const auto [precision, tolerance] = kArithmetics[machine.first_device()->is_host() ? 0 : seed % kArithmetics.size()];
  const auto network = std::make_shared<Network>(Network{.graph = random_graph(seed, kScales[seed % kScales.size()])});
  const Graph& graph = network->graph;
  const SizeRange batch = seed % 5 < 2 ? SizeRange(1, 2, 3) : SizeRange(static_cast<int64_t>(seed % 5 - 1));

  std::string warnings;  // A kernel that fails its check is dropped with one.
  const CommonOptions common{.cache = "none", .log = [&](LogLevel level, std::string_view message) {
                               if (level == LogLevel::Warning) warnings += message;
                             }};
  api::PlanStore store({.network = network, .recipe = {.precision = precision, .effort = 0}}, machine, common);
  store.declare({{"N", batch}});
  if (!warnings.empty()) return testing::AssertionFailure() << warnings << "\n" << to_string(graph);

  api::Runner runner(store);
  for (int64_t size = batch.min; size <= batch.max; ++size) {
    const Bindings sizes{{"N", size}};
    const Tensors inputs = random_inputs(graph, sizes);
    const NamedTensors named = runner.run({{graph.inputs()[0]->name, inputs[0]}});
    Tensors outputs;
    for (const Graph::Output& output : graph.outputs()) outputs.push_back(named.at(output.name));
    if (auto verdict = are_close(outputs, ops::evaluate(graph, inputs, sizes), tolerance); !verdict)
      return verdict << text(" in {} at batch {}\n", to_string(precision), size) << to_string(graph);
  }
  return testing::AssertionSuccess();
}

using RandomGraphs = OnEachDevice;

TEST_P(RandomGraphs, AgreeWithTheEvaluator) {
  uint64_t first = 0;
  uint64_t count = GetParam() == "cuda" ? 12 : 300;
  if (const char* given = std::getenv("EAVES_RANDOM_GRAPHS")) {
    ASSERT_TRUE(std::istringstream(given) >> first >> count) << "write EAVES_RANDOM_GRAPHS='FIRST COUNT'";
  }
  const api::Machine machine = api::Machine::open(api::DeviceChoice::parse(GetParam()), Reporter());
  for (uint64_t seed = first; seed < first + count; ++seed) {
    try {
      EXPECT_TRUE(agrees(seed, machine)) << "seed " << seed;
    } catch (const Error& error) {
      ADD_FAILURE() << "seed " << seed << ": " << error.what();
    }
  }
}

INSTANTIATE_TEST_SUITE_P(On, RandomGraphs, testing::Values("cpu", "cuda"), OnEachDevice::name);

}  // namespace
}  // namespace eaves
