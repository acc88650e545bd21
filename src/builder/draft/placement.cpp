#include <algorithm>

#include "base/elements.h"
#include "base/fail.h"
#include "builder/draft/draft.h"
#include "builder/subgraph.h"
#include "ops/elementwise.h"
#include "passes/passes.h"
#include "passes/repeat_channels.h"
#include "passes/separate_reductions.h"
#include "passes/separate_resizes.h"
#include "passes/share_long_lines.h"
#include "passes/split_long_reductions.h"
#include "passes/widen_layers.h"

namespace eaves::builder {
namespace {

bool can_run(const Backend& backend, const Node& node) {
  if (backend.accepts(node)) return true;
  if (node.primitive->decompose == nullptr) return false;
  // On the host a primitive's own loop costs no transfer, and its parts may be far more work: a sort's are quadratic.
  if (node.primitive->evaluate != nullptr && backend.device() && backend.device()->is_host()) return false;
  const Graph parts = decomposition_of(node);
  return std::ranges::all_of(parts.nodes(), [&](const Node* part) { return can_run(backend, *part); });
}

int first_able(const Draft& draft, const Node& node) {
  if (has_planned_regions(node)) return 0;
  if (node.outputs.empty())
    fail(ErrorKind::Unsupported, "{} finds a size from data, so the graph must be planned in stages", describe(node));
  for (int device = 0; device < std::ssize(draft.backends); ++device)
    if (can_run(*draft.backends[device], node)) return device;
  fail(ErrorKind::Unsupported, "{} cannot run on {}; try --device reference", describe(node),
       join(draft.backends, " or ", [](const auto& backend) { return backend->info().backend; }));
}

/// Decomposes, as deep as needed, the nodes that their back end takes only in parts. Returns whether there were any.
bool decompose_refused(Draft& draft) {
  bool changed = false;
  for (const Node* node : draft.graph.nodes()) {
    if (has_planned_regions(*node) || draft.backends[first_able(draft, *node)]->accepts(*node)) continue;
    decompose(draft.graph, *node);
    changed = true;
  }
  if (!changed) return false;
  draft.graph.tidy();
  decompose_refused(draft);
  return true;
}

/// Each output has a buffer of its own, which some step must write.
void separate_outputs(Graph& graph) {
  std::unordered_set<const Value*> taken;
  for (size_t position = 0; position < graph.outputs().size(); ++position) {
    Value* value = graph.outputs()[position].value;
    if (value->producer != nullptr && taken.insert(value).second) continue;
    graph.set_origin(value->producer != nullptr ? value->producer->sources : Sources());
    graph.set_output(position, ops::copy(graph, value));
  }
  graph.tidy();
}

/// Such as "2 transfers of 1.5 MiB in all, about 100 us".
std::string describe_transfers(const Draft& draft, int device) {
  // Of a copy over PCIe that the host waits for.
  constexpr double kLatencyUs = 10;
  constexpr double kBytesPerUs = 12e3;
  int count = 0;
  int64_t bytes = 0;
  for (const Node* transfer : draft.transfers) {
    const Value& value = *transfer->inputs[0];
    if (draft.device.at(transfer) != device && draft.device_of(value) != device) continue;
    ++count;
    bytes += byte_size(value.dtype(), evaluate(product(value.shape()), draft.optimal_sizes));
  }
  return text("{} {} of {} in all, about {:.0f} us", count, count == 1 ? "transfer" : "transfers",
              describe_bytes(bytes), count * kLatencyUs + static_cast<double>(bytes) / kBytesPerUs);
}

/// With the reason, where the operator as such runs on every device.
std::string describe_fallback(const Node& node) {
  return node.has(Trait::ControlFlow) ? describe(node) + " with its subgraphs, in which shapes depend on data"
                                      : describe(node);
}

void announce_fallbacks(const Draft& draft, const Reporter& reporter) {
  for (int device = 1; device < std::ssize(draft.backends); ++device) {
    std::vector<std::string> names;
    for (const Node* node : draft.graph.nodes()) {
      if (draft.device.at(node) != device || !draft.is_compute(*node)) continue;
      if (std::string name = describe_fallback(*node); std::ranges::find(names, name) == names.end())
        names.push_back(std::move(name));
    }
    if (names.empty()) continue;
    reporter.notice(text("{} has no kernel for {}, which will run on {} instead; each run waits for that, and for {}",
                         draft.backends[0]->info().backend, join(names, ", "), draft.backends[device]->info().backend,
                         describe_transfers(draft, device)));
  }
}

void add_transfers(Draft& draft) {
  std::map<std::pair<const Value*, int>, Value*> arrivals;
  const auto on_device = [&](Value* value, int device, const Sources& sources) {
    // A constant is stored wherever it is read.
    if (value->constant || draft.device_of(*value) == device) return value;
    Value*& arrival = arrivals[{value, device}];
    if (arrival == nullptr) {
      arrival = draft.add_copy(value, device, sources);
      draft.transfers.insert(arrival->producer);
    }
    return arrival;
  };

  Graph& graph = draft.graph;
  for (Node* node : graph.nodes())
    for (size_t i = 0; i < node->inputs.size(); ++i)
      graph.set_input(*node, i, on_device(node->inputs[i], draft.device.at(node), node->sources));
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    Value* value = graph.outputs()[i].value;
    graph.set_output(i, on_device(value, 0, value->producer->sources));
  }
  graph.tidy();
}

void pin_values(Draft& draft) {
  draft.pinned.insert(draft.graph.inputs().begin(), draft.graph.inputs().end());
  for (const Graph::Output& output : draft.graph.outputs()) draft.pinned.insert(output.value);
  for (const Node* node : draft.graph.nodes()) {
    if (draft.takes_any_view(*node)) continue;
    draft.pinned.insert(node->inputs.begin(), node->inputs.end());
    draft.pinned.insert(node->outputs.begin(), node->outputs.end());
  }
}

}  // namespace

void place(Draft& draft, Rewrites rewrites, const Reporter& reporter) {
  if (decompose_refused(draft)) {
    optimize(draft.graph, rewrites);
    decompose_refused(draft);  // A pass may have put the parts together again.
  }
  if (draft.is_for_gpu()) {
    share_long_lines(draft.graph, draft.optimal_sizes);
    split_long_reductions(draft.graph, draft.optimal_sizes);
  } else if (draft.backends[0]->is_tuned()) {
    widen_layers(draft.graph);
    repeat_channels(draft.graph);
    separate_reductions(draft.graph, draft.optimal_sizes);
    separate_resizes(draft.graph, draft.optimal_sizes);
  }
  separate_outputs(draft.graph);
  for (const Node* node : draft.graph.nodes()) draft.device[node] = first_able(draft, *node);
  add_transfers(draft);
  announce_fallbacks(draft, reporter);
  pin_values(draft);
}

}  // namespace eaves::builder
