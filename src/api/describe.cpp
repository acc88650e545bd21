#include "api/describe.h"

#include <algorithm>

#include "api/profiles.h"
#include "base/fail.h"
#include "ops/data_sizes.h"
#include "plan/account.h"
#include "runtime/signature.h"

namespace eaves::api {
namespace {

/// `ranges` covers each symbol in `size`.
SizeRange range_of(const Expr& size, const Ranges& ranges) {
  Substitution bounded;
  Bindings optimal;
  visit(size, [&](const Expr& part) {
    if (part.op() != Op::Symbol) return;
    const SizeRange& range = ranges.at(part->name);
    bounded.emplace(part->name, Expr::symbol(part->name, {range.min, range.max}));
    optimal.emplace(part->name, range.opt);
  });
  const auto possible = [](int64_t value) { return std::clamp<int64_t>(value, 0, kMaxSize); };
  const Interval bounds = substitute(size, bounded)->range;
  return {possible(bounds.min), possible(evaluate(size, optimal)), possible(bounds.max)};
}

SizeRange range_of(const Expr& size, std::span<const Ranges> profiles) {
  if (size.is_constant()) return size.value();
  SizeRange all = range_of(size, profiles.front());
  for (const Ranges& ranges : profiles.subspan(1)) {
    const SizeRange range = range_of(size, ranges);
    all = {std::min(all.min, range.min), all.opt, std::max(all.max, range.max)};
  }
  return all;
}

/// Adds the sizes that a run reads from data. Nothing is known of their optimum, so it is the least.
Ranges with_data_sizes(Ranges ranges, const Graph& graph) {
  for (const Node* node : graph.nodes()) {
    if (!node->is(ops::kReadSize)) continue;
    const ops::DataSize size = ops::DataSize::of(*node);
    const Interval any = size.symbol->range;
    ranges[size.symbol->name] = {any.min, 0, size.bound ? range_of(*size.bound, ranges).max : any.max};
  }
  return ranges;
}

TensorInfo describe(const std::string& name, const Value& value, const Network& network,
                    std::span<const Ranges> profiles) {
  TensorInfo info{.name = name, .dtype = value.dtype()};
  for (const Expr& size : value.shape()) {
    info.dim_names.push_back(network.axis_name(name, info.shape.size()));
    info.shape.push_back(range_of(size, profiles));
  }
  return info;
}

TensorInfo describe(const model::Declaration& input) {
  if (input.item_type)
    return {.name = input.name,
            .dtype = *input.item_type,
            .has_rank = false,
            .is_sequence = true,
            .is_optional = input.is_optional};
  if (const auto* opaque = std::get_if<model::Opaque>(&input.type))
    fail(ErrorKind::Unsupported, "input '{}' is a {}; eaves takes only tensors of numbers", input.name, opaque->kind);
  require(std::holds_alternative<DType>(input.type), "input '{}' has no type; export the model again", input.name);
  TensorInfo info{.name = input.name,
                  .dtype = std::get<DType>(input.type),
                  .has_rank = input.shape.has_value(),
                  .is_optional = input.is_optional};
  for (const model::Dimension& dimension : input.shape.value_or(std::vector<model::Dimension>())) {
    info.shape.push_back(dimension.size ? *dimension.size : kAnySize);
    info.dim_names.push_back(dimension.name);
  }
  return info;
}

std::string tactic_of(const Step& step) {
  if (!step.tactic.empty()) return step.tactic;
  return step.kind == Step::Kind::If ? "if" : step.kind == Step::Kind::Loop ? "loop" : "copy";
}

int64_t constant_bytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const Node* node : graph.nodes())
    for (const Value* input : node->inputs)
      if (input->constant) bytes += static_cast<int64_t>(input->constant->byte_size());
  return bytes;
}

/// A region's steps follow the step that runs them.
void add(PlanInfo& info, const Plan& plan, std::span<const DeviceInfo> devices) {
  for (const Buffer& buffer : plan.buffers)
    if (buffer.kind == Buffer::Kind::Constant) info.weight_bytes += buffer.bytes;
  for (const int64_t bytes : plan.arena_bytes) info.activation_bytes += bytes;
  for (const Step& step : plan.steps) {
    info.steps.push_back({.device = devices[step.device].backend,
                          .tactic = tactic_of(step),
                          .candidate = step.candidate,
                          .source_nodes = step.source_nodes,
                          .flops = step.flops,
                          .bytes = step.bytes,
                          .tuned_us = step.time_us,
                          .precision = precision_of(step)});
    if (step.kind == Step::Kind::Compute) ++info.launches;
    if (step.graph) info.weight_bytes += constant_bytes(*step.graph);
    for (const Plan& region : step.regions) add(info, region, devices);
  }
}

}  // namespace

std::vector<TensorInfo> describe_inputs(const Network& network, std::span<const Ranges> profiles) {
  std::vector<TensorInfo> infos;
  for (const Value* input : network.graph.inputs()) infos.push_back(describe(input->name, *input, network, profiles));
  note_formats(infos, network.input_formats);
  return infos;
}

void note_formats(std::span<TensorInfo> inputs, const std::map<std::string, std::string>& formats) {
  for (TensorInfo& input : inputs)
    if (const auto format = formats.find(input.name); format != formats.end()) input.format = format->second;
}

std::vector<TensorInfo> describe_outputs(const Network& network, std::span<const Ranges> profiles) {
  std::vector<Ranges> all_sizes;
  for (const Ranges& ranges : profiles) all_sizes.push_back(with_data_sizes(ranges, network.graph));
  const Signature signature(network.graph);
  std::vector<TensorInfo> infos;
  for (const auto& [name, value] : network.graph.outputs()) {
    infos.push_back(describe(name, *value, network, all_sizes));
    infos.back().depends_on_data = signature.depends_on_data(infos.size() - 1);
  }
  return infos;
}

std::vector<TensorInfo> describe_inputs(const Model& model, std::span<const TensorInfo> better_known) {
  std::vector<TensorInfo> infos;
  for (const model::Declaration& input : model.graph.inputs) {
    const auto known = std::ranges::find(better_known, input.name, &TensorInfo::name);
    infos.push_back(known != better_known.end() ? *known : describe(input));
  }
  return infos;
}

std::vector<TensorInfo> describe_outputs(const Model& model, const Graph* example) {
  std::vector<TensorInfo> infos;
  for (const model::Declaration& output : model.graph.outputs) {
    if (std::ranges::count(infos, output.name, &TensorInfo::name) > 0) continue;
    TensorInfo& info = infos.emplace_back(TensorInfo{.name = output.name,
                                                     .dtype = output.item_type.value_or(DType::Float32),
                                                     .depends_on_data = true,
                                                     .has_rank = false,
                                                     .is_sequence = output.item_type.has_value(),
                                                     .is_optional = output.is_optional});
    if (const auto* declared = std::get_if<DType>(&output.type)) info.dtype = *declared;
    if (example == nullptr) continue;
    for (const auto& [name, value] : example->outputs())
      if (name == output.name) info.dtype = value->dtype();
  }
  return infos;
}

PlanInfo describe_plans(std::span<const std::shared_ptr<const Plan>> stages) {
  PlanInfo info{.checked = stages.front()->checked};
  for (const std::shared_ptr<const Plan>& plan : stages) add(info, *plan, plan->devices);
  return info;
}

}  // namespace eaves::api
