#include "formats/onnx/lowering/scope.h"

#include "base/ceilings.h"
#include "formats/common/size_arithmetic.h"
#include "formats/onnx/lowering/call.h"
#include "model/prune.h"
#include "ops/compose.h"
#include "ops/movement.h"

namespace eaves::onnx {
namespace {

constexpr int kMaxDepth = 100;
/// A loop's body may be lowered several times, so the work grows exponentially with this.
constexpr int kMaxLoops = 8;
constexpr int64_t kMostItems = 1 << 16;
/// Only lowering such nodes tells that they are too many, and so many take about half a second.
constexpr int64_t kMostNodesUnforeseen = 100'000;

}  // namespace

Scope::Scope(Graph& graph, const Model& model, Refusals& refusals, Inquiry& inquiry)
    : graph_(&graph), model_(&model), refusals_(&refusals), inquiry_(&inquiry), opsets_(&model.opsets) {}

Scope Scope::nested(Graph& graph) {
  require(depth_ < kMaxDepth, "functions and subgraphs nest more than {} deep; no function may call itself", kMaxDepth);
  Scope inner(graph, *model_, *refusals_, *inquiry_);
  inner.opsets_ = opsets_;
  inner.outer_ = &graph == graph_ ? this : nullptr;
  inner.arguments_ = arguments_;
  inner.origin_ = origin_;
  inner.depth_ = depth_ + 1;
  inner.loops_ = loops_;
  inner.in_place_ = in_place_;
  inner.trip_ = &graph == graph_ ? trip_ : nullptr;
  inner.shared_ = shared_;
  graph.set_origin(origin_);
  return inner;
}

Scope Scope::loop_body(Graph& graph) {
  if (loops_ == kMaxLoops) fail(ErrorKind::Unsupported, "loops nest more than {} deep", kMaxLoops);
  Scope inner = nested(graph);
  ++inner.loops_;
  return inner;
}

Scope Scope::iteration_in_place(std::optional<int64_t> trips) {
  Scope inner = loop_body(*graph_);
  // A region around it may yet have to be unrolled too, and so counts as a loop of unknown trips.
  const bool is_in_region = in_place_.loops < loops_;
  inner.in_place_ = {.loops = inner.loops_,
                     .copies = in_place_.copies * trips.value_or(1),
                     .is_counted = in_place_.is_counted && trips && !is_in_region};
  check_node_count(inner.copies());
  return inner;
}

Value* Scope::collect(Collection collection) {
  Value* stand_in = &shared_->stand_ins.emplace_back();
  shared_->collections.emplace(stand_in, std::move(collection));
  return stand_in;
}

const Collection* Scope::collection_of(const Value* value) const {
  const auto found = shared_->collections.find(value);
  return found != shared_->collections.end() ? &found->second : nullptr;
}

Results Scope::items_of(const Collection& sequence) {
  Results items = sequence.items;
  if (sequence.stack == nullptr) return items;
  const int64_t count = settle(sequence.stack->shape()[0], "the length of a sequence");
  if (count > kMostItems)
    fail(ErrorKind::Unsupported, "it takes apart a sequence of {} items, and the most is {}", count, kMostItems);
  for (int64_t i = 0; i < count; ++i)
    items.push_back(without_axes(*graph_, section(*graph_, sequence.stack, 0, i, 1), {0}));
  return items;
}

std::vector<Expr> Scope::elements_of(Value* value) {
  if (const Expr count = product(value->shape()); !count.is_constant())
    value = reshaped(*graph_, value, {settle(count, text("the length of '{}'", value->name))});
  return reader_.elements_of(*graph_, value);
}

std::string Scope::locate(std::string_view topic) const {
  if (origin_.empty()) return std::string(topic);
  return text("{}, in node '{}' ({}),", topic, origin_.front()->name, origin_.front()->op);
}

Value* Scope::find(const std::string& tensor) const {
  const auto found = tensors_.find(tensor);
  if (found == tensors_.end()) {
    require(outer_ != nullptr, "tensor '{}' is missing: no node writes it, and it is no input or initializer", tensor);
    return outer_->find(tensor);
  }
  if (std::holds_alternative<Blocked>(found->second)) throw Blocked();
  if (const auto* opaque = std::get_if<model::Opaque>(&found->second))
    fail(ErrorKind::Unsupported, "tensor '{}' is {}", tensor, opaque->kind);
  return std::get<Value*>(found->second);
}

Results Scope::lower(const model::Graph& source) {
  for (const auto& [name, value] : source.initializers) {
    if (const auto* tensor = std::get_if<Tensor>(&value)) {
      bind(name, graph_->add_constant(*tensor, name));
    } else {
      withhold(name, "a " + std::get<model::Opaque>(value).kind);
    }
  }
  const Sources caller = origin_;
  for (const model::Node* node : model::needed_nodes(source)) {
    if (arguments_ == nullptr) origin_ = {std::make_shared<SourceNode>(SourceNode{display_name(*node), node->op})};
    graph_->set_origin(origin_);
    check_node_count(++shared_->nodes_lowered, kMostNodesLowered);
    if (in_place_.loops > 1 && !in_place_.is_counted)
      require(
          ++shared_->nodes_unforeseen <= kMostNodesUnforeseen,
          "a loop within a loop unrolls to more than {} nodes; keep each tensor's shape from one iteration to the next",
          kMostNodesUnforeseen);
    lower_or_refuse(*node);
  }
  origin_ = caller;
  graph_->set_origin(caller);

  Results outputs;
  for (const model::Declaration& output : source.outputs) outputs.push_back(find(output.name));
  return outputs;
}

/// Lowering goes on after an unsupported node, to find the others.
void Scope::lower_or_refuse(const model::Node& node) {
  try {
    lower_node(node);
    return;
  } catch (const Blocked&) {
    refusals_->survey(node, *opsets_);
  } catch (const Error& error) {
    const std::string_view reason = error.what();
    if (error.kind() != ErrorKind::Unsupported) {
      // A recursive function would otherwise be named at every level.
      const std::string name = model::describe(node);
      throw Error(error.kind(), reason.starts_with(name) ? std::string(reason) : text("{}: {}", name, reason));
    }
    refusals_->add(node, reason);
    refusals_->survey(node, *opsets_);
  }
  for (const std::string& output : node.outputs) tensors_[output] = Blocked();
}

void Scope::lower_node(const model::Node& node) {
  const Definition definition = definition_of(node, *opsets_, *model_);
  if (const auto* reason = std::get_if<std::string>(&definition)) throw Error(ErrorKind::Unsupported, *reason);

  shared_->is_checking_form = true;
  Results inputs;
  for (const std::string& input : node.inputs) inputs.push_back(input.empty() ? nullptr : find(input));
  if (const auto* entry = std::get_if<const Operator*>(&definition)) {
    const Call call(*this, **entry, node, std::move(inputs), resolve_attributes(node));
    shared_->is_checking_form = false;
    bind_outputs(node, (*entry)->lower(call));
  } else if (const auto* custom = std::get_if<std::shared_ptr<const CustomOperator>>(&definition)) {
    shared_->is_checking_form = false;
    bind_outputs(node, lower_custom(*this, **custom, std::move(inputs), resolve_attributes(node)));
  } else {
    shared_->is_checking_form = false;
    bind_outputs(node, lower_function(*std::get<const model::Function*>(definition), inputs, resolve_attributes(node)));
  }
}

Results Scope::lower_function(const model::Function& function, const Results& inputs, model::Attributes attributes) {
  const std::vector<model::Declaration>& parameters = function.body.inputs;
  require(inputs.size() <= parameters.size(), "it has {} inputs, but its function takes {}", inputs.size(),
          parameters.size());
  attributes.insert(function.defaults.begin(), function.defaults.end());

  Scope body = nested(*graph_);
  body.outer_ = nullptr;
  body.arguments_ = &attributes;
  if (!function.opsets.empty()) body.opsets_ = &function.opsets;
  // An input that the caller leaves out is left out wherever the body passes it on.
  for (size_t i = 0; i < parameters.size(); ++i) body.bind(parameters[i].name, i < inputs.size() ? inputs[i] : nullptr);
  Results outputs = body.lower(function.body);
  for (const Value* output : outputs) require(output != nullptr, "its function returns an input that it leaves out");
  return outputs;
}

void Scope::bind_outputs(const model::Node& node, const Results& results) {
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const std::string& name = node.outputs[i];
    if (name.empty()) continue;
    if (i >= results.size() || results[i] == nullptr) {
      withhold(name, text("output {} of {}, which eaves does not compute", i, model::describe(node)));
      continue;
    }
    if (arguments_ == nullptr && results[i]->name.empty()) results[i]->name = name;
    bind(name, results[i]);
  }
}

model::Attributes Scope::resolve_attributes(const model::Node& node) const {
  model::Attributes resolved;
  for (const auto& [name, attribute] : node.attributes) {
    const auto* reference = std::get_if<model::AttributeReference>(&attribute);
    if (reference == nullptr) {
      resolved.emplace(name, attribute);
      continue;
    }
    require(arguments_ != nullptr, "its attribute '{}' refers to a function's, but it is in no function", name);
    if (const auto given = arguments_->find(reference->name); given != arguments_->end())
      resolved.emplace(name, given->second);
  }
  return resolved;
}

}  // namespace eaves::onnx
