#include "explain/fates.h"

#include <algorithm>
#include <unordered_set>

#include "base/text.h"

namespace eaves::explain {
namespace {

struct Outcome {
  Fate fate;
  std::string reason;
  std::optional<size_t> step;
  bool is_in_layer = false;
};

/// A node with parts in several steps has the fate that matters most. A layer outweighs the conversion of its input.
auto weight_of(const Outcome& outcome) {
  return std::tuple(outcome.fate == Fate::Host, outcome.is_in_layer, outcome.fate == Fate::Kernel,
                    outcome.fate != Fate::Free);
}

std::string why_on_host(const Entry& entry, const Subject& subject) {
  if (entry.kind == Entry::Kind::Control) return "its course depends on data, so the host steers it";
  if (entry.step->graph == nullptr) return "the GPU has no kernel for it";
  const Node& node = *entry.step->graph->nodes().back();
  if (!node.regions.empty()) return "it finds sizes from data as it goes, so the host interprets it";
  return text("the {} has no kernel for its operation '{}'", subject.is_on_gpu() ? "GPU" : "CPU back end",
              node.primitive->name);
}

Outcome outcome_in(size_t place, size_t position, const Census::Entry& source, const Ledger& ledger,
                   const Subject& subject) {
  const Entry& entry = ledger.entries[place];
  const ExplainedStep& step = ledger.steps[place];
  const Role role = entry.roles[position];
  const bool leads = step.source_nodes[position] == step.name;
  if (role == Role::Viewed || (role == Role::Product && source.only_moves))
    return {Fate::Free, "it only changes how a tensor is addressed", place};
  if (entry.kind == Entry::Kind::Fallback || (entry.kind == Entry::Kind::Control && leads))
    return {Fate::Host, why_on_host(entry, subject), place};
  if (leads) return {Fate::Kernel, "it is the main work of a step", place};
  if (role == Role::Product && source.flops == 0) return {Fate::Folded, "it became part of a layer's weights", place};
  return {Fate::Fused, "another node's kernel does it on the way", place};
}

std::unordered_map<std::string, Outcome> outcomes_in_steps(const Subject& subject, const Census& census,
                                                           const Ledger& ledger) {
  std::unordered_map<std::string, Outcome> outcomes;
  for (size_t place = 0; place < ledger.steps.size(); ++place) {
    const std::vector<std::string>& names = ledger.steps[place].source_nodes;
    for (size_t position = 0; position < names.size(); ++position) {
      const Census::Entry* source = census.find(names[position]);
      if (source == nullptr || source->is_constant || ledger.entries[place].kind == Entry::Kind::Transfer) continue;
      Outcome outcome = outcome_in(place, position, *source, ledger, subject);
      outcome.is_in_layer = ledger.entries[place].roles[position] == Role::Product && outcome.fate != Fate::Free;
      Outcome& kept = outcomes.try_emplace(names[position], outcome).first->second;
      if (weight_of(outcome) > weight_of(kept)) kept = outcome;
    }
  }
  return outcomes;
}

/// Whether each node depends on weights and sizes alone. Lowering evaluates many of those without leaving a trace.
std::vector<bool> find_constants(const Outline& outline, const Census& census) {
  static const std::unordered_set<std::string_view> kRoots = {"Const", "Constant", "VarHandleOp", "VariableV2",
                                                              "Shape", "ShapeN",   "Size",        "Rank"};
  std::vector<bool> is_constant(outline.size());
  for (bool changed = true; std::exchange(changed, false);) {
    for (size_t i = 0; i < outline.size(); ++i) {
      if (is_constant[i]) continue;
      const OutlineNode& node = outline[i];
      const Census::Entry* source = census.find(node.name);
      is_constant[i] = source != nullptr
                           ? source->is_constant
                           : kRoots.contains(node.op) ||
                                 (!node.inputs.empty() &&
                                  std::ranges::all_of(node.inputs, [&](uint32_t input) { return is_constant[input]; }));
      changed = changed || is_constant[i];
    }
  }
  return is_constant;
}

Outcome outcome_without_step(const OutlineNode& node, bool is_constant, bool was_lowered, const Subject& subject) {
  if (!node.is_needed && !was_lowered) return {Fate::Dropped, "no output depends on it"};
  if (node.op == "Placeholder" || node.op == "Input") return {Fate::Input, "the caller supplies it"};
  if (is_constant) return {Fate::Folded, "it is a constant, or follows from constants and sizes"};
  if (!was_lowered) return {Fate::Dropped, "it only passes a tensor on, checks, or steers what the build has settled"};
  if (!subject.is_whole)
    return {Fate::Dropped, "it was simplified away, or is planned only when a run has found a size"};
  return {Fate::Dropped, "it was simplified away, or merged with nodes like it"};
}

/// An engine from before outlines knows only the nodes that lowering made something of.
void outline_sources(const Graph& graph, std::unordered_map<const SourceNode*, uint32_t>& places, Outline& outline) {
  for (const Node* node : graph.nodes()) {
    for (const Graph& region : node->regions) outline_sources(region, places, outline);
    for (const auto& source : node->sources) {
      if (places.emplace(source.get(), outline.size()).second) outline.push_back({source->name, source->op, {}, true});
      for (const Value* input : node->inputs)
        if (input->producer != nullptr && !input->producer->sources.empty() &&
            input->producer->sources.front() != source)
          outline[places.at(source.get())].inputs.push_back(places.at(input->producer->sources.front().get()));
    }
  }
}

}  // namespace

std::vector<ExplainedNode> fates_of(const Subject& subject, const Census& census, const Ledger& ledger) {
  Outline outline = subject.network->outline;
  if (std::unordered_map<const SourceNode*, uint32_t> places; outline.empty())
    outline_sources(subject.network->graph, places, outline);
  const std::unordered_map<std::string, Outcome> in_steps = outcomes_in_steps(subject, census, ledger);
  const std::vector<bool> is_constant = find_constants(outline, census);

  std::vector<ExplainedNode> nodes;
  for (const OutlineNode& node : outline) {
    // Nodes in different functions may share a name.
    const Census::Entry* source = census.find(node.name);
    if (source != nullptr && source->op != node.op) source = nullptr;
    const Outcome outcome = source != nullptr && in_steps.contains(node.name)
                                ? in_steps.at(node.name)
                                : outcome_without_step(node, is_constant[nodes.size()], source != nullptr, subject);
    nodes.push_back({.name = node.name,
                     .op = node.op,
                     .inputs = {node.inputs.begin(), node.inputs.end()},
                     .flops = source != nullptr ? source->flops : 0,
                     .fate = outcome.fate,
                     .reason = outcome.reason,
                     .step = outcome.step});
  }
  return nodes;
}

}  // namespace eaves::explain
