// eaves::inspect.
#include "api/describe.h"
#include "api/guard.h"
#include "api/profiles.h"
#include "api/subject.h"
#include "formats/common/refusal.h"
#include "formats/onnx/export.h"
#include "formats/onnx/request.h"
#include "formats/tensorflow/editing.h"
#include "formats/tensorflow/tensorflow.h"
#include "ir/source_flops.h"
#include "model/prune.h"

namespace eaves {
namespace api {
namespace {

TensorSummary summary_of(const model::Declaration& tensor) {
  TensorSummary summary{.name = tensor.name};
  if (const auto* dtype = std::get_if<DType>(&tensor.type)) summary.dtype = to_string(*dtype);
  if (const auto* opaque = std::get_if<model::Opaque>(&tensor.type)) summary.dtype = opaque->kind;
  if (!tensor.shape) return summary;
  summary.shape.emplace();
  for (const auto& [size, name] : *tensor.shape) summary.shape->push_back({size, name});
  return summary;
}

TensorSummary summary_of(const TensorInfo& tensor) {
  TensorSummary summary{tensor.name, std::string(to_string(tensor.dtype)), std::vector<TensorSummary::Axis>()};
  for (const SizeRange& size : tensor.shape)
    summary.shape->push_back(
        {size.max < kMaxSize ? std::optional(size) : std::nullopt, tensor.dim_names[summary.shape->size()]});
  return summary;
}

template <class Described>
std::vector<TensorSummary> summaries_of(const std::vector<Described>& tensors) {
  std::vector<TensorSummary> summaries;
  for (const Described& tensor : tensors) summaries.push_back(summary_of(tensor));
  return summaries;
}

/// Counts operators and parameters.
class Census {
 public:
  explicit Census(Inspection& report) : report_(report) {}

  void add(const Tensor& constant) {
    const DType dtype = constant.dtype();
    if (constant.shape().empty() || dtype == DType::Bool || (!is_float(dtype) && bit_width(dtype) > 16)) return;
    if (!seen_.insert(constant.data()).second) return;
    report_.parameters += constant.element_count();
    report_.parameter_bytes += (constant.element_count() * bit_width(dtype) + 7) / 8;
  }

  /// With the initializers that these nodes of the graph read.
  void add(const Model& model, const model::Graph& graph, const std::vector<const model::Node*>& nodes) {
    std::unordered_set<std::string> read;
    for (const model::Node* node : nodes) {
      for (std::string& tensor : model::tensors_read(*node)) read.insert(std::move(tensor));
      add(model, *node);
    }
    for (const auto& [name, value] : graph.initializers)
      if (const auto* constant = std::get_if<Tensor>(&value); constant != nullptr && read.contains(name))
        add(*constant);
  }

  void add(const Graph& lowered) {
    for (const Node* node : lowered.nodes()) {
      for (const auto& source : node->sources)
        if (seen_.insert(source.get()).second) ++report_.operators[source->op];
      for (const Value* input : node->inputs)
        if (input->constant) add(*input->constant);
      for (const Graph& region : node->regions) add(region);
    }
  }

 private:
  void add(const Model& model, const model::Node& node) {
    if (model.format != "onnx" && node.name.empty()) return;  // It only stands for an output.
    ++report_.operators[model::qualified_op(node)];
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* constant = std::get_if<Tensor>(&attribute)) add(*constant);
      if (const auto* body = std::get_if<model::Subgraph>(&attribute)) add(model, **body, model::needed_nodes(**body));
    }
    if (model.format == "onnx") return;
    for (const model::Function* function : tensorflow::functions_of(model, node))
      if (seen_.insert(function).second)
        for (const model::Node& inner : function->body.nodes) add(model, inner);
  }

  Inspection& report_;
  std::unordered_set<const void*> seen_;
};

/// What is known about each tensor: what lowering finds, and otherwise what the model declares.
class Types {
 public:
  Types(const model::Graph& graph, const std::optional<Graph>& lowered) {
    for (const auto* list : {&graph.intermediates, &graph.outputs, &graph.inputs})
      for (const model::Declaration& tensor : *list) known_[tensor.name] = tensor;
    if (!lowered) return;
    for (const Node* node : lowered->nodes())
      for (const auto* values : {&node->inputs, &node->outputs})
        for (const Value* value : *values)
          if (!value->name.empty()) learn(onnx::declare(value->name, value->type, lowered->inputs()));
    for (const auto& [name, value] : lowered->outputs()) learn(onnx::declare(name, value->type, lowered->inputs()));
  }

  std::vector<TensorSummary> of(const std::vector<std::string>& tensors) const {
    std::vector<TensorSummary> summaries;
    for (const std::string& name : tensors)
      if (!name.empty()) summaries.push_back(known_.contains(name) ? summary_of(known_.at(name)) : TensorSummary{name});
    return summaries;
  }

 private:
  /// The model may have a better name for a free size.
  void learn(model::Declaration found) {
    model::Declaration& known = known_[found.name];
    for (size_t axis = 0; known.shape && known.shape->size() == found.shape->size() && axis < known.shape->size();
         ++axis)
      if (!(*found.shape)[axis].size && !(*known.shape)[axis].name.empty()) (*found.shape)[axis] = (*known.shape)[axis];
    known = std::move(found);
  }

  std::unordered_map<std::string, model::Declaration> known_;
};

/// Notes why, if it fails.
std::optional<Graph> lower_for(Inspection& report, const Subject& subject, const std::vector<std::string>& outputs) {
  try {
    return subject.lowered(outputs);
  } catch (const onnx::NeedsRequest&) {
    return std::nullopt;  // It builds, for each kind of request.
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unsupported && error.kind() != ErrorKind::BadInput) throw;
    report.refusal = error.what();
    if (const auto* listing = dynamic_cast<const formats::UnsupportedNodes*>(&error))
      for (const auto& [name, op, reason] : listing->nodes()) report.unsupported.push_back({name, op, reason});
    return std::nullopt;
  }
}

/// Other free sizes need not matter: a detector resizes its image.
std::optional<double> flops_of_one_sample(const Graph& graph) {
  const UnsetSizes unset = unset_sizes(graph, {});
  if (unset.are_batches) return source_flops(graph, {});
  const auto flops_at = [&](int64_t size) {
    Bindings sizes;
    for (const std::string& symbol : unset.symbols) sizes[symbol] = size;
    for (const Value* input : graph.inputs())
      if (input->rank() > 0) sizes.erase(input->shape()[0]->name);
    return source_flops(graph, sizes);
  };
  const double flops = flops_at(256);
  return flops == flops_at(1024) ? std::optional(flops) : std::nullopt;
}

void describe_model(Inspection& report, const Subject& subject, const InspectOptions& options) {
  const Model& model = subject.model();
  report.format = model.producer == "UFF" && !subject.is_onnx() ? "uff" : model.format;
  report.producer = model.producer;
  report.opsets.insert(model.opsets.begin(), model.opsets.end());
  report.metadata = model.metadata;
  report.inputs = summaries_of(model.graph.inputs);

  const std::vector<std::string> chosen = subject.spelt(options.outputs);
  std::vector<std::string> outputs = chosen.empty() ? model::names_of(model.graph.outputs) : chosen;
  const model::Graph outline = subject.outline(outputs);
  const model::Wiring wiring(outline);
  for (const std::string& name : chosen) wiring.check(name);
  const std::vector<const model::Node*> needed = wiring.between({}, outputs);
  Census(report).add(model, outline, needed);

  const std::optional<Graph> lowered = lower_for(report, subject, chosen);
  if (lowered) {
    outputs.clear();  // A node with several results, or a sequence, is several outputs.
    for (const Graph::Output& output : lowered->outputs()) outputs.push_back(output.name);
    report.flops = flops_of_one_sample(*lowered);
  }
  const Types types(outline, lowered);
  report.outputs = types.of(outputs);
  for (const model::Node* node : options.nodes ? needed : std::vector<const model::Node*>())
    report.nodes.push_back(
        {model::display_name(*node), model::qualified_op(*node), node->inputs, types.of(node->outputs)});
}

Inspection inspect_model(const Source& source, const InspectOptions& options) {
  Inspection report;
  for (const model::Signature& signature : source.signatures())
    report.signatures.push_back(
        {signature.name, signature.tags, summaries_of(signature.inputs), summaries_of(signature.outputs)});
  std::optional<Subject> subject;
  try {
    subject.emplace(source, options);
  } catch (const Error& error) {
    // With several signatures and none for serving, the list is what the user needs.
    const auto serves = [](const Inspection::Signature& signature) {
      return signature.name == "serving_default" && signature.tags == std::vector<std::string>{"serve"};
    };
    if (report.signatures.size() < 2 || std::ranges::any_of(report.signatures, serves) || !options.signature.empty())
      throw;
    report.format = tensorflow::kFormat;
    report.refusal = error.what();
    return report;
  }
  describe_model(report, *subject, options);
  return report;
}

Inspection inspect_engine(const Source& source, const InspectOptions& options) {
  if (!options.outputs.empty() || !options.signature.empty() || !options.tags.empty() ||
      !options.sizes.shapes.empty() || !options.sizes.dims.empty())
    fail(ErrorKind::Usage, "an engine's outputs, signature and sizes are settled; to choose others, inspect its model");
  const EngineContents engine = source.read_engine();
  const Network& network = *engine.network;
  const std::vector<Ranges>& profiles = engine.recipe.profiles;
  Inspection report{.format = "engine",
                    .producer = "eaves " + engine.release,
                    .metadata = engine.recipe.metadata,
                    .inputs = summaries_of(describe_inputs(network, profiles)),
                    .outputs = summaries_of(describe_outputs(network, profiles)),
                    .precision = engine.recipe.precision,
                    .lean = engine.recipe.lean};
  report.metadata.insert(network.model_metadata.begin(), network.model_metadata.end());
  if (network.is_deferred()) {
    Inspection inside;
    describe_model(inside, Subject(source, options), options);
    inside.format = report.format;
    inside.producer = report.producer;
    inside.metadata = report.metadata;
    inside.precision = report.precision;
    return inside;
  }
  for (const MachinePlans& machine : engine.cache) {
    for (size_t profile = 0; profile < profiles.size(); ++profile) {
      const auto stages = machine.first_of(profile);
      if (!stages.empty()) report.plans.push_back({machine.machine().name, profile, describe_plans(stages)});
    }
  }
  if (report.lean) return report;

  Census(report).add(network.graph);
  Bindings optimal;
  for (const auto& [symbol, range] : profiles.front()) optimal[symbol] = range.opt;
  report.flops = source_flops(network.graph, optimal);
  for (const Node* node : options.nodes ? network.graph.nodes() : std::vector<Node*>())
    for (const Value* value : node->outputs)
      if (!value->name.empty() && !node->sources.empty())
        report.nodes.push_back(
            {.name = node->sources.front()->name,
             .op = node->sources.front()->op,
             .outputs = {summary_of(onnx::declare(value->name, value->type, network.graph.inputs()))}});
  return report;
}

template <class Origin>
Inspection inspect_origin(Origin&& origin, const InspectOptions& options) {
  return guarded(0, [&] {
    const Source source(std::forward<Origin>(origin));
    return source.is_engine() ? inspect_engine(source, options) : inspect_model(source, options);
  });
}

}  // namespace
}  // namespace api

Inspection inspect(const std::string& path, const InspectOptions& options) {
  return api::inspect_origin(path, options);
}

Inspection inspect(std::vector<std::byte> bytes, const InspectOptions& options) {
  return api::inspect_origin(std::move(bytes), options);
}

}  // namespace eaves
