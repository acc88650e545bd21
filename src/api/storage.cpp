#include "api/storage.h"

#include <algorithm>

#include "base/fail.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace eaves::api {
namespace {

template <class Axis>
std::vector<Axis> channels_first(std::vector<Axis> axes) {
  if (axes.size() > 2) std::rotate(axes.begin() + 1, axes.end() - 1, axes.end());
  return axes;
}

template <class Axis>
std::vector<Axis> channels_last(std::vector<Axis> axes) {
  if (axes.size() > 2) std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  return axes;
}

Dims axes_of(size_t rank) {
  Dims axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Value* converted(Graph& graph, Value* value, DType dtype) {
  return ops::map(graph, [&](const Expr& element) { return cast(dtype, element); }, value);
}

Value* find_input(const Graph& graph, const std::string& name) {
  const auto found = std::ranges::find(graph.inputs(), name, &Value::name);
  return found != graph.inputs().end() ? *found : nullptr;
}

std::string input_names(const Graph& graph) {
  return join(graph.inputs(), ", ", [](const Value* input) { return text("'{}'", input->name); });
}

/// Gives an input another type. Its readers get what `restore` makes of it, which is one node.
template <class Restore>
void retype(Graph& graph, Value* input, TensorType type, const Restore& restore) {
  std::swap(input->type, type);
  Value* restored = restore(input);
  std::swap(input->type, type);
  graph.replace(input, restored);
  restored->name.clear();
  input->type = std::move(type);
}

void store_as(Graph& graph, const std::string& name, DType dtype) {
  Value* input = find_input(graph, name);
  if (input != nullptr && input->dtype() != dtype)
    retype(graph, input, {dtype, input->shape()},
           [&, own = input->dtype()](Value* given) { return converted(graph, given, own); });
  const auto output = std::ranges::find(graph.outputs(), name, &Graph::Output::name);
  require(input != nullptr || output != graph.outputs().end(),
          "a type is given for '{}', which is no input or output; they are: {}, {}", name, input_names(graph),
          join(graph.outputs(), ", ", [](const Graph::Output& other) { return text("'{}'", other.name); }));
  if (output == graph.outputs().end() || output->value->dtype() == dtype) return;
  Value* stored = converted(graph, output->value, dtype);
  if (output->value->name == name) std::swap(stored->name, output->value->name);
  graph.set_output(output - graph.outputs().begin(), stored);
}

}  // namespace

std::vector<Profile> in_models_order(const BuildOptions& options, std::vector<model::Declaration>& inputs) {
  std::vector<Profile> profiles = options.profiles;
  for (model::Declaration& input : inputs) {
    if (std::ranges::count(options.channels_first, input.name) == 0) continue;
    for (Profile& profile : profiles) {
      const auto given = profile.shapes.find(input.name);
      if (given == profile.shapes.end()) continue;
      given->second = channels_last(given->second);
      if (!input.shape) input.shape.emplace(given->second.size());
    }
    if (!input.shape) continue;
    const Dims places = channels_last(axes_of(input.shape->size()));
    for (size_t axis = 0; axis < places.size(); ++axis)
      if (model::Dimension& dimension = (*input.shape)[axis]; !dimension.size && dimension.name.empty())
        dimension.name = text("{}[{}]", input.name, places[axis]);
  }
  return profiles;
}

void change_storage(Network& network, const BuildOptions& options) {
  Graph& graph = network.graph;
  graph.set_origin({});
  for (const std::string& name : std::set(options.channels_first.begin(), options.channels_first.end())) {
    Value* input = find_input(graph, name);
    require(input != nullptr, "'{}' is to have its channels first, but is not an input; the inputs are: {}", name,
            input_names(graph));
    require(input->rank() > 2, "input '{}' has {} axes, so its channels cannot move to the front", name, input->rank());
    retype(graph, input, {input->dtype(), channels_first(input->shape())},
           [&](Value* given) { return ops::transpose(graph, given, channels_last(axes_of(given->rank()))); });
    network.axis_names[name] = channels_first(network.axis_names[name]);
  }
  for (const auto& [name, dtype] : options.io_types) store_as(graph, name, dtype);
}

}  // namespace eaves::api
