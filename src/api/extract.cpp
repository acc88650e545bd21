// eaves::extract and eaves::convert.
#include "api/guard.h"
#include "api/subject.h"
#include "api/taps.h"
#include "base/names.h"
#include "formats/onnx/export.h"
#include "formats/tensorflow/editing.h"
#include "model/prune.h"
#include "ops/evaluator.h"
#include "passes/rewrite.h"

namespace eaves {
namespace api {
namespace {

using Names = std::vector<std::string>;
using Declarations = std::vector<model::Declaration>;

std::string in_quotes(const std::string& name) { return text("'{}'", printable(name)); }

/// The graph that computes these tensors, unless eaves cannot lower all that they need.
std::optional<Graph> try_lowering(const Subject& subject, const Names& tensors) {
  try {
    return subject.lowered(tensors);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unsupported && error.kind() != ErrorKind::BadInput) throw;
    subject.reporter().debug(error.what());
    return std::nullopt;
  }
}

/// Calls `use` with graphs whose outputs are those of the tensors that can be lowered.
void lower_what_can_be(const Subject& subject, const Names& tensors, const std::function<void(Graph&)>& use) {
  if (tensors.empty()) return;
  if (std::optional<Graph> graph = try_lowering(subject, tensors)) return use(*graph);
  if (tensors.size() == 1) return;
  const auto middle = tensors.begin() + std::ssize(tensors) / 2;
  lower_what_can_be(subject, {tensors.begin(), middle}, use);
  lower_what_can_be(subject, {middle, tensors.end()}, use);
}

bool is_complete(const model::Declaration& declaration) {
  return std::holds_alternative<model::Opaque>(declaration.type) ||
         (std::holds_alternative<DType>(declaration.type) && declaration.shape);
}

/// Puts what the user says about a tensor over what is known.
void amend(model::Declaration& declaration, const ExtractOptions& options) {
  if (const auto dtype = options.dtypes.find(declaration.name); dtype != options.dtypes.end())
    declaration.type = dtype->second;
  const auto shape = options.sizes.shapes.find(declaration.name);
  if (shape == options.sizes.shapes.end()) return;
  declaration.shape.emplace();
  for (const SizeRange& size : shape->second)
    declaration.shape->push_back({.size = size.min == size.max ? std::optional(size.min) : std::nullopt});
}

/// Types come from lowering, since those that a model declares are often stale or missing. Its inputs and outputs stay
/// as they are.
Declarations declarations_of(const Subject& subject, const Names& tensors, const ExtractOptions& options) {
  const model::Graph& graph = subject.model().graph;
  Declarations declarations;
  Names inner;
  for (const std::string& name : tensors) {
    const auto input = std::ranges::find(graph.inputs, name, &model::Declaration::name);
    declarations.push_back(input != graph.inputs.end() ? *input : model::declaration_of(graph, name));
    const bool is_output = std::ranges::count(graph.outputs, name, &model::Declaration::name) != 0;
    if (input == graph.inputs.end() && !(is_output && is_complete(declarations.back()))) inner.push_back(name);
  }
  lower_what_can_be(subject, inner, [&](const Graph& lowered) {
    for (const auto& [name, value] : lowered.outputs())
      if (const auto found = std::ranges::find(declarations, name, &model::Declaration::name);
          found != declarations.end())
        *found = onnx::declare(name, value->type, lowered.inputs());
  });
  for (model::Declaration& declaration : declarations)
    if (std::ranges::count(inner, declaration.name) != 0) amend(declaration, options);
  return declarations;
}

std::string how_to_declare(const model::Declaration& tensor) {
  return text(
      "the type of {0} is neither declared nor known, since eaves cannot lower all that comes before it; give "
      "it with --dtype {1}=float32 --shape {1}=1x3x224x224 or the like",
      in_quotes(tensor.name), printable(tensor.name));
}

/// Unlike the pass, this stops at no size.
void fold_all_constants(Graph& graph) {
  passes::rewrite(graph, [](Graph& folding, const Node& node) {
    std::vector<Value*> results;
    if (!passes::is_constant(node)) return results;
    std::vector<Tensor> inputs;
    for (const Value* input : node.inputs) inputs.push_back(*input->constant);
    for (Tensor& result : ops::evaluate(node, inputs)) results.push_back(folding.add_constant(std::move(result)));
    return results;
  });
}

/// The values of the tensors that cross the cut, which must be the same in every run. Arithmetic on fixed shapes is.
std::vector<model::Initializer> constants_for(const Subject& subject, Names crossings, const Names& outputs) {
  std::vector<model::Initializer> constants;
  size_t of_sizes = 0;
  lower_what_can_be(subject, Names(crossings), [&](Graph& graph) {
    fold_all_constants(graph);
    const auto of_data = computed_from_inputs(graph);
    for (const auto& [name, value] : graph.outputs()) {
      if (value->constant && std::erase(crossings, name) > 0) constants.push_back({name, *value->constant});
      if (!value->constant && !of_data.contains(value)) ++of_sizes;
    }
  });
  if (crossings.empty()) return constants;
  if (const auto apart = std::ranges::find_first_of(crossings, outputs); apart != crossings.end())
    fail(ErrorKind::BadInput,
         "the output {} does not follow from the tensors of --from; add those that it needs, or choose other outputs "
         "with --to",
         in_quotes(*apart));
  const char* remedy = crossings.size() == 1 ? "add it with --from" : "add each with --from";
  fail(ErrorKind::BadInput, "the cut does not separate the graph: the part still needs {}; {}{}",
       join(crossings, ", ", in_quotes), remedy,
       of_sizes == 0                  ? ""
       : of_sizes == crossings.size() ? ", or fix the inputs' free sizes with --shape, since only those are needed"
                                      : ", or fix the inputs' free sizes with --shape, which settles some of them");
}

/// The inputs of the model that some nodes, or the outputs themselves, read.
Names inputs_read(const model::Graph& graph, const std::vector<const model::Node*>& nodes, const Names& outputs) {
  std::unordered_set<std::string> read(outputs.begin(), outputs.end());
  for (const model::Node* node : nodes)
    for (std::string& tensor : model::tensors_read(*node)) read.insert(std::move(tensor));
  Names inputs = model::names_of(graph.inputs);
  std::erase_if(inputs, [&](const std::string& input) { return !read.contains(input); });
  return inputs;
}

Model part_of(const Source& source, const ExtractOptions& options) {
  if (options.from.empty() && options.to.empty())
    fail(ErrorKind::Usage, "name the tensors to cut at, with --to, --from or both");
  Names named = options.from;
  named.insert(named.end(), options.to.begin(), options.to.end());
  for (const auto& [name, dtype] : options.dtypes)
    if (std::ranges::count(named, name) == 0)
      fail(ErrorKind::Usage, "--dtype names {}, which is not among --from and --to", in_quotes(name));
  Subject subject(source, options, named);
  named = subject.spelt(named);
  const model::Graph outline = subject.outline(named);
  const model::Wiring wiring(outline);
  for (const std::string& name : named) {
    wiring.check(name);
    require(subject.is_onnx() || !tensorflow::lies_in_loop(wiring, name),
            "{} lies inside a loop, where it has a value for each iteration; cut before or after the loop",
            in_quotes(name));
  }

  const Names to = subject.spelt(options.to.empty() ? model::names_of(outline.outputs) : options.to);
  const Names from =
      options.from.empty() ? inputs_read(outline, wiring.between({}, to), to) : subject.spelt(options.from);
  const auto may_cross = [&](const std::string& name) {
    return subject.is_onnx() || tensorflow::may_cross(wiring, name);
  };
  std::vector<model::Initializer> constants = constants_for(subject, wiring.crossings(from, to, may_cross), to);
  Declarations inputs = declarations_of(subject, from, options);
  for (const model::Declaration& input : inputs)
    require(is_complete(input) || wiring.producer(input.name) == nullptr, "{}", how_to_declare(input));

  if (!subject.is_onnx()) {
    tensorflow::cut(subject.model().graph, inputs, constants, to);
    return subject.raised();
  }
  Declarations outputs = declarations_of(subject, to, options);
  model::Graph& graph = subject.model().graph;
  graph = model::cut(std::move(graph), std::move(inputs), std::move(constants), outputs);
  if (!std::ranges::all_of(outputs, is_complete)) {
    // Without what was cut away, lowering may reach them.
    graph.outputs = declarations_of(subject, to, options);
    for (const model::Declaration& output : graph.outputs)
      if (!is_complete(output)) subject.reporter().warn(how_to_declare(output));
  }
  return std::move(subject.model());
}

/// The first operator, at any depth, that neither ONNX nor the model defines.
std::optional<std::string> foreign_operator(const Model& model, const model::Graph& graph) {
  for (const model::Node& node : graph.nodes) {
    const bool is_standard = node.domain.empty() ? !node.op.ends_with("_TRT") : node.domain.starts_with("ai.onnx");
    const auto defines_it = [&](const model::Function& function) {
      return function.domain == node.domain && function.name == node.op;
    };
    if (!is_standard && std::ranges::none_of(model.functions, defines_it)) return model::qualified_op(node);
    for (const auto& [name, attribute] : node.attributes)
      if (const auto* subgraph = std::get_if<model::Subgraph>(&attribute))
        if (auto found = foreign_operator(model, **subgraph)) return found;
  }
  return std::nullopt;
}

Model standard_form_of(const Source& source, const ConvertOptions& options) {
  Subject subject(source, options);
  if (!subject.is_onnx()) return subject.raised();
  const Model& model = subject.model();
  std::optional<std::string> foreign = foreign_operator(model, model.graph);
  for (const model::Function& function : model.functions)
    if (!foreign) foreign = foreign_operator(model, function.body);
  if (!foreign) return std::move(subject.model());
  Model raised = subject.raised();
  subject.reporter().notice(text("{} is not standard ONNX, so the whole graph is written anew", in_quotes(*foreign)));
  return raised;
}

template <class Origin, class Options>
void write_onnx(Origin&& origin, const std::string& destination, const Options& options,
                Model (*make)(const Source&, const Options&)) {
  guarded(0, [&] {
    if (onnx::write(make(Source(std::forward<Origin>(origin)), options), destination, options.external_data))
      Reporter(options.log)
          .notice(text("the weights are in {}; keep it beside the model", in_quotes(onnx::data_file_of(destination))));
  });
}

}  // namespace
}  // namespace api

void convert(const std::string& path, const std::string& destination, const ConvertOptions& options) {
  api::write_onnx(path, destination, options, api::standard_form_of);
}

void convert(std::vector<std::byte> bytes, const std::string& destination, const ConvertOptions& options) {
  api::write_onnx(std::move(bytes), destination, options, api::standard_form_of);
}

void extract(const std::string& path, const std::string& destination, const ExtractOptions& options) {
  api::write_onnx(path, destination, options, api::part_of);
}

void extract(std::vector<std::byte> bytes, const std::string& destination, const ExtractOptions& options) {
  api::write_onnx(std::move(bytes), destination, options, api::part_of);
}

}  // namespace eaves
