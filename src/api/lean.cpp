#include "api/lean.h"

#include "base/fail.h"
#include "ops/custom.h"

namespace eaves::api {
namespace {

/// The inputs, the outputs and the sizes read from data, around one node that nothing can compute. So whatever took
/// this for the real graph would fail, and give no wrong answer.
Graph ports_of(const Graph& graph) {
  Graph ports;
  for (const Value* input : graph.inputs()) ports.add_input(input->name, input->type);
  for (const Node* node : graph.nodes())
    if (node->is(ops::kReadSize))
      ports.add_node(ops::kReadSize, {ports.add_constant(Tensor(DType::Int64, {}))}, node->attributes);
  std::vector<TensorType> types;
  for (const Graph::Output& output : graph.outputs()) types.push_back(output.value->type);
  const std::vector<Value*> results = ops::custom(ports, {.name = "eaves.LeftOut"}, {}, {}, types, std::nullopt);
  for (size_t i = 0; i < results.size(); ++i) ports.add_output(graph.outputs()[i].name, results[i]);
  return ports;
}

}  // namespace

void check_can_be_lean(const PlanStore& store) {
  if (store.network().is_deferred())
    fail(ErrorKind::Unsupported,
         "the model is built for each kind of request that it meets, so its engine cannot do without it; drop --lean");
  if (store.stages().size() > 1)
    fail(ErrorKind::Unsupported,
         "{} reads a size from data, and what follows is built for the sizes that requests show, so the engine cannot "
         "do without its graph; drop --lean",
         store.stages().front().sizes.front().origin);
}

EngineContents without_lasting_part(EngineContents contents, const PlanStore& store) {
  const Network& whole = *contents.network;
  const Stage& stage = store.stages().front();
  contents.network = std::make_shared<const Network>(
      Network{.graph = ports_of(whole.graph),
              .axis_names = whole.axis_names,
              .model_metadata = whole.model_metadata,
              .input_formats = whole.input_formats,
              .pictures = whole.pictures,
              .left_out = LeftOutGraph{stage.sizes, stage.conditions, store.draws_numbers()}});
  contents.recipe.scales = nullptr;
  return contents;
}

void require_graph(const Network& network, std::string_view done) {
  require(
      !network.left_out,
      "the engine is lean: it lacks its graph, and so cannot be {}; use its model, or an engine built without --lean",
      done);
}

}  // namespace eaves::api
