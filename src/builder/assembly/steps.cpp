// No element is written twice, so a step need wait only for the steps that write what it reads.
#include "builder/assembly/steps.h"

#include <algorithm>
#include <utility>

#include "base/hash.h"
#include "builder/selection/inheritance.h"
#include "builder/selection/schedule.h"
#include "builder/subgraph.h"
#include "ops/control_flow.h"
#include "plan/partial_order.h"

namespace eaves::builder {
namespace {

class Assembler {
 public:
  Assembler(const Draft& draft, std::span<const Winner> winners, CodeStore& code)
      : draft_(draft), winners_(winners), code_(code), constants_(kernels_of(winners)) {}

  Plan run(std::string_view region, const RegionPlanner& plan_regions) {
    for (const Value* input : draft_.graph.inputs()) plan_.inputs.push_back({input->name, view_of_value(*input)});
    for (const Graph::Output& output : draft_.graph.outputs())
      plan_.outputs.push_back({output.name, view_of_value(*output.value)});

    std::vector<const Match*> matches;
    std::vector<CodeStore::Source> sources;
    std::unordered_map<const Node*, const Winner*> ending_at;
    for (const Winner& winner : winners_) {
      matches.push_back(&winner.option->match);
      sources.push_back({winner.option->backend, &winner.kernel.source});
      ending_at[winner.option->match.nodes.back()] = &winner;
    }
    code_.compile(sources);

    for (const Node* node : schedule(draft_.graph, matches).order) {
      if (draft_.stepless.contains(node))
        pass_through(*node);
      else if (draft_.is_compute(*node))
        append_compute(*ending_at.at(node), region);
      else
        append(runtime_step(*node, plan_regions), match_of(*node));
    }
    return std::move(plan_);
  }

 private:
  static std::vector<const Kernel*> kernels_of(std::span<const Winner> winners) {
    std::vector<const Kernel*> kernels;
    for (const Winner& winner : winners) kernels.push_back(&winner.kernel);
    return kernels;
  }

  /// Buffers enter the plan when first used, which those inside a fused step never are.
  View view_of_value(const Value& value) {
    if (value.constant) return view_of_constant(&value, *value.constant, 0);
    View view = draft_.views.at(&value);
    const auto [entry, is_new] = buffers_.try_emplace(view.buffer, static_cast<int>(plan_.buffers.size()));
    if (is_new) plan_.buffers.push_back(draft_.buffers[view.buffer]);
    view.buffer = entry->second;
    return view;
  }

  View view_of_constant(const void* identity, const Tensor& content, int device) {
    const auto [entry, is_new] =
        constant_buffers_.try_emplace({identity, device}, static_cast<int>(plan_.buffers.size()));
    if (is_new)
      plan_.buffers.push_back({.kind = Buffer::Kind::Constant,
                               .device = device,
                               .bytes = static_cast<int64_t>(content.byte_size()),
                               .content = content});
    return view_of(entry->second, content);
  }

  int code_index(const CodeStore::Source& source) {
    if (source.text->empty()) return -1;
    const Tensor& code = code_.code(source);
    const auto [entry, is_new] = code_indices_.try_emplace(&code, static_cast<int>(plan_.code.size()));
    if (is_new) plan_.code.push_back(code);
    return entry->second;
  }

  Step compute_step(const Winner& winner, std::string_view region) {
    const Option& option = *winner.option;
    Step step{.device = draft_.device.at(option.match.nodes.front()),
              .code = code_index({option.backend, &winner.kernel.source}),
              .graph = winner.kernel.graph,
              .parameters = winner.kernel.parameters,
              .tactic = std::string(option.tactic->name()),
              .candidate = winner.candidate->name,
              .choice_key = choice_key(option, region),
              .kin_key = kin_key(option),
              .source_key = digest(winner.kernel.source),
              .time_us = winner.time_us};
    for (const auto& input : winner.kernel.inputs) {
      if (const auto* packed = std::get_if<PackedConstant>(&input)) {
        const Tensor& content = constants_.tensors()[constants_.index_of(*packed)];
        step.inputs.push_back(view_of_constant(&content, content, step.device));
      } else {
        step.inputs.push_back(view_of_value(*std::get<const Value*>(input)));
      }
    }
    plan_.checked = plan_.checked && option.backend->device() != nullptr;
    return step;
  }

  void append_compute(const Winner& winner, std::string_view region) {
    append(compute_step(winner, region), winner.option->match);
    const int64_t bytes = winner.kernel.workspace_bytes;
    if (bytes == 0) return;
    Step& step = plan_.steps.back();
    step.outputs.push_back(workspace_view(static_cast<int>(plan_.buffers.size()), bytes));
    plan_.buffers.push_back({.device = step.device, .bytes = bytes});
  }

  Step runtime_step(const Node& node, const RegionPlanner& plan_regions) {
    Step step;
    for (const Value* input : node.inputs) step.inputs.push_back(view_of_value(*input));
    if (node.has(Trait::ControlFlow)) {
      step.kind = node.is(ops::kIf) ? Step::Kind::If : Step::Kind::Loop;
      step.tactic = node.primitive->name;
      step.parameters = node.attributes;
      step.regions = plan_regions(node);
      plan_.checked = plan_.checked && std::ranges::all_of(step.regions, &Plan::checked);
    } else {
      step.kind = Step::Kind::Copy;
      step.tactic = "transfer";
      step.device = std::min(draft_.device.at(&node), draft_.device_of(*node.inputs[0]));
    }
    return step;
  }

  std::vector<int> writers_of(std::span<const Value* const> values) {
    std::vector<int> steps;
    for (const Value* value : values) steps.insert(steps.end(), writers_[value].begin(), writers_[value].end());
    std::ranges::sort(steps);
    steps.erase(std::unique(steps.begin(), steps.end()), steps.end());
    return steps;
  }

  static void credit(Step& step, const Sources& sources) {
    for (const auto& source : sources)
      if (std::ranges::find(step.source_nodes, source->name) == step.source_nodes.end())
        step.source_nodes.push_back(source->name);
  }

  /// A node without a step is credited to the last step that writes its operands, or else to its readers.
  void pass_through(const Node& node) {
    const std::vector<int> writers = writers_of(match_of(node).inputs);
    Sources sources = node.sources;
    for (const Value* input : node.inputs) sources = merged(uncredited_[input], sources);
    if (!writers.empty()) credit(plan_.steps[writers.back()], std::exchange(sources, {}));
    for (const Value* result : node.outputs) {
      writers_[result] = writers;
      uncredited_[result] = sources;
    }
  }

  void append(Step step, const Match& match) {
    step.after = order_.add(writers_of(match.inputs));
    for (const Value* output : match.outputs) {
      step.outputs.push_back(view_of_value(*output));
      writers_[output] = {static_cast<int>(plan_.steps.size())};
    }

    for (const Value* input : match.inputs) credit(step, uncredited_[input]);
    for (const Node* node : match.nodes) {
      credit(step, node->sources);
      if (node->primitive->flops != nullptr)
        step.flops += static_cast<double>(evaluate(node->primitive->flops(*node), draft_.optimal_sizes));
    }
    for (const auto* views : {&step.inputs, &step.outputs}) {
      for (const View& view : *views) {
        const Footprint footprint = Footprint::of(view, draft_.optimal_sizes);
        const int64_t distinct = std::min(footprint.count(), footprint.end() - footprint.begin());
        step.bytes += static_cast<double>(distinct * footprint.element_bytes);
      }
    }
    plan_.steps.push_back(std::move(step));
  }

  const Draft& draft_;
  std::span<const Winner> winners_;
  CodeStore& code_;
  PackedConstants constants_;

  Plan plan_;
  PartialOrder order_;
  std::unordered_map<int, int> buffers_;  ///< From the draft's to the plan's.
  std::map<std::pair<const void*, int>, int> constant_buffers_;
  std::unordered_map<const Tensor*, int> code_indices_;
  std::unordered_map<const Value*, std::vector<int>> writers_;
  std::unordered_map<const Value*, Sources> uncredited_;
};

}  // namespace

Plan assemble(const Draft& draft, std::span<const Winner> winners, std::string_view region, CodeStore& code,
              const RegionPlanner& plan_regions) {
  return Assembler(draft, winners, code).run(region, plan_regions);
}

}  // namespace eaves::builder
