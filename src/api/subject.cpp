#include "api/subject.h"

#include "api/import.h"
#include "api/lean.h"
#include "api/variants.h"
#include "formats/onnx/export.h"
#include "formats/tensorflow/editing.h"
#include "passes/simplify.h"

namespace eaves::api {
namespace {

Model raise(Graph graph, std::map<std::string, std::string> metadata) {
  simplify(graph);
  Model model = onnx::raise(graph);
  model.producer += " " + std::string(version());
  model.metadata = std::move(metadata);
  return model;
}

Model model_inside(const EngineContents& engine) {
  require_graph(*engine.network, "written as a model");
  if (engine.network->is_deferred()) return read_needed(engine.network->model_files, engine.recipe.outputs);
  std::map<std::string, std::string> metadata = engine.recipe.metadata;
  metadata.insert(engine.network->model_metadata.begin(), engine.network->model_metadata.end());
  return raise(engine.network->graph.clone(), std::move(metadata));
}

}  // namespace

BuildOptions reading(const ReadOptions& options) {
  BuildOptions build;
  build.signature = options.signature;
  build.tags = options.tags;
  return build;
}

Subject::Subject(const Source& source, const ReadOptions& options, const Names& others)
    : model_(source.is_engine() ? model_inside(source.read_engine()) : source.read_model(reading(options))),
      reporter_(options.log) {
  if (!is_onnx()) tensorflow::inline_calls(model_);
  Profile sizes = options.sizes;
  for (const std::string& name : others)
    if (std::ranges::count(model_.graph.inputs, name, &model::Declaration::name) == 0) sizes.shapes.erase(name);
  fix_sizes(model_, sizes);
}

Subject::Names Subject::spelt(const Names& tensors) const {
  const auto is_declared = [&](const std::string& name) {
    return !std::holds_alternative<std::monostate>(model::declaration_of(model_.graph, name).type) ||
           std::ranges::count(model_.graph.outputs, name, &model::Declaration::name) != 0;
  };
  Names names;
  for (const std::string& given : tensors) {
    std::string name = is_onnx() || is_declared(given) ? given : tensorflow::plain_name(given);
    if (std::ranges::count(names, name) == 0) names.push_back(std::move(name));
  }
  return names;
}

model::Graph Subject::outline(const Names& mentioned) const {
  return is_onnx() ? model_.graph : tensorflow::outline_of(model_, mentioned);
}

Graph Subject::lowered(const Names& outputs, bool gives_notices) const {
  BuildOptions options;
  options.outputs = outputs;
  const Reporter silent([](LogLevel /*level*/, std::string_view /*message*/) {});
  return import_model(model_, options, gives_notices ? reporter_ : silent).network->graph.clone();
}

Model Subject::raised() const { return raise(lowered({}, /*gives_notices=*/true), model_.metadata); }

}  // namespace eaves::api
