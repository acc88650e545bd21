#include "runtime/networks.h"

#include "api/engine_state.h"
#include "base/elements.h"
#include "ops/control_flow.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"
#include "runtime/file/engine_file.h"

namespace eaves {
namespace {

const TensorType kRows{DType::Float32, {kBatch, 4}};
constexpr double kBias[] = {0.5, -1, 2, 0.25};
constexpr int64_t kMostTrips = 5;

Graph loop_body() {
  Graph body;
  Value* trip = body.add_input("trip", {DType::Int64, {}});
  Value* rows = body.add_input("rows", kRows);
  Value* bias = body.add_input("bias", {DType::Float32, {4}});
  Value* mean = ops::reduce(body, rows, ops::Reduction::Mean, {1});
  body.add_output("goes_on", ops::map(body, [](Expr i) { return less(i + 1, kMostTrips); }, trip));
  const auto next = [](Expr x, Expr m, Expr b, Expr i) { return x * 0.5 + m + b * cast(DType::Float32, i + 1); };
  body.add_output("next", ops::map(body, next, rows, mean, bias, trip));
  return body;
}

Graph scaling_by(double factor) {
  Graph branch;
  branch.add_output("scaled", ops::map(branch, [&](Expr x) { return x * factor; }, branch.add_input("rows", kRows)));
  return branch;
}

class WithoutReductions final : public Backend {
 public:
  WithoutReductions(std::shared_ptr<Backend> inner, std::shared_ptr<Device> device)
      : inner_(std::move(inner)), device_(std::move(device)) {}

  const DeviceInfo& info() const override { return device_->info(); }
  std::shared_ptr<Device> device() const override { return device_; }
  bool accepts(const Node& node) const override { return !node.is(ops::kReduce) && inner_->accepts(node); }
  bool takes_any_view() const override { return inner_->takes_any_view(); }
  LayoutWishes wishes(const Node& node, Multiply multiply) const override { return inner_->wishes(node, multiply); }
  std::span<const std::unique_ptr<Tactic>> tactics() const override { return inner_->tactics(); }
  bool is_tuned() const override { return inner_->is_tuned(); }
  std::string compiler_fingerprint() const override { return inner_->compiler_fingerprint(); }
  Tensor compile(const std::string& source) const override { return inner_->compile(source); }

 private:
  std::shared_ptr<Backend> inner_;
  std::shared_ptr<Device> device_;
};

}  // namespace

Graph loop_network() {
  Graph graph;
  graph.set_origin({std::make_shared<SourceNode>(SourceNode{"recurrence", "Loop", kBatch * 4})});
  Value* x = graph.add_input("x", kRows);
  Value* trips = graph.add_input("trips", {DType::Int64, {}});
  Value* flip = graph.add_input("flip", {DType::Bool, {}});
  Value* bias = graph.add_constant(tensor_of_reals(DType::Float32, {4}, kBias), "bias");
  Value* yes = graph.add_constant(tensor_of_integers(DType::Bool, {}, Dims{1}));

  Value* doubled = ops::map(graph, [](Expr a) { return a * 2; }, x);
  Value* shifted = ops::map(
      graph, [](Expr a, Expr m) { return a - m; }, doubled, ops::reduce(graph, doubled, ops::Reduction::Max, {1}));
  Value* last = ops::loop(graph, trips, yes, {shifted}, {bias}, loop_body())->output();
  graph.add_output("y", ops::if_else(graph, flip, {last}, scaling_by(-1), scaling_by(3))->output());
  return graph;
}

NamedTensors loop_inputs(int64_t batch, int64_t trips, bool flip) {
  std::vector<double> x(batch * 4);
  for (size_t i = 0; i < x.size(); ++i) x[i] = std::sin(static_cast<double>(i * i + batch + trips));
  return {{"x", tensor_of_reals(DType::Float32, {batch, 4}, x)},
          {"trips", tensor_of_integers(DType::Int64, {}, Dims{trips})},
          {"flip", tensor_of_integers(DType::Bool, {}, Dims{flip})}};
}

std::vector<double> looped(const NamedTensors& inputs) {
  std::vector<double> y = reals_of(inputs.at("x"));
  for (size_t first = 0; first < y.size(); first += 4) {
    const std::span row = std::span(y).subspan(first, 4);
    const double largest = std::ranges::max(row);
    for (double& element : row) element = 2 * (element - largest);
    for (int trip = 0; trip < std::min(integers_of(inputs.at("trips"))[0], kMostTrips); ++trip) {
      const double mean = (row[0] + row[1] + row[2] + row[3]) / 4;
      for (size_t i = 0; i < 4; ++i) row[i] = row[i] / 2 + mean + kBias[i] * (trip + 1);
    }
    for (double& element : row) element *= integers_of(inputs.at("flip"))[0] != 0 ? -1 : 3;
  }
  return y;
}

std::shared_ptr<Backend> without_reductions(std::shared_ptr<Backend> inner, std::shared_ptr<Device> device) {
  return std::make_shared<WithoutReductions>(std::move(inner), std::move(device));
}

Engine build_on(const std::shared_ptr<Backend>& backend, Graph graph, const std::vector<SizeRange>& batches) {
  graph.tidy();
  EngineContents contents{.network = std::make_shared<Network>(Network{.graph = std::move(graph)}),
                          .recipe = {.backend = backend->info().backend, .precision = Precision::Fp32, .effort = 0}};
  const CommonOptions quiet{.cache = "none", .log = [](LogLevel, std::string_view) {}};
  auto store = std::make_unique<api::PlanStore>(std::move(contents), api::Machine::of(backend), quiet);
  for (const SizeRange& batch : batches) store->declare({{"N", batch}});
  return Engine::State::make(std::move(store), nullptr, BuildOptions());
}

Engine load_on(const std::shared_ptr<Backend>& backend, std::vector<std::byte> file, const CommonOptions& options) {
  const EngineContents contents = engine_file::read(share(std::move(file)));
  auto store = std::make_unique<api::PlanStore>(EngineContents{contents.network, contents.recipe},
                                                api::Machine::of(backend), options);
  store->adopt(contents.cache.at(0));
  return Engine::State::make(std::move(store), nullptr, BuildOptions());
}

}  // namespace eaves
