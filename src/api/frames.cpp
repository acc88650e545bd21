#include "api/frames.h"

#include <algorithm>
#include <unordered_map>

#include "api/preparation.h"
#include "base/fail.h"
#include "formats/common/lowering.h"

namespace eaves::api {
namespace {

using model::Declaration;

bool has_channels_last(const Declaration& input) {
  const auto* dtype = std::get_if<DType>(&input.type);
  const size_t rank = input.shape ? input.shape->size() : 0;
  if ((rank == 3 || rank == 4) && dtype != nullptr && (is_float(*dtype) || *dtype == DType::UInt8)) {
    for (const int64_t channels : {3, 1}) {
      if ((*input.shape)[rank - 3].size == channels) return false;
      if ((*input.shape)[rank - 1].size == channels) return true;
    }
  }
  fail(ErrorKind::BadInput,
       "input '{}' cannot take frames: that needs NCHW or NHWC with 1 or 3 channels, of floats or uint8", input.name);
}

void settle_size(Declaration& input, bool channels_last, const FrameFormat& format) {
  const auto sizes = std::span(*input.shape).last(channels_last ? 3 : 2);
  if (format.model_size) {
    const auto [height, width] = *format.model_size;
    require(sizes[0].size.value_or(height) == height && sizes[1].size.value_or(width) == width,
            "input '{}' has a fixed size other than {}x{}; drop that from its format", input.name, height, width);
    sizes[0] = {.size = height};
    sizes[1] = {.size = width};
  }
  if (!sizes[0].size || !sizes[1].size)
    fail(ErrorKind::Usage,
         "the model leaves the size of input '{}' free; end its format in the HEIGHTxWIDTH to resize to, as in "
         "uint8:nhwc:bgr:640x640",
         input.name);
}

/// Adds the nodes and outputs of `from`, whose inputs all have their twins.
void append(Graph& graph, Graph from, std::unordered_map<const Value*, Value*> twins) {
  const auto twin_of = [&](const Value* value) {
    Value*& twin = twins[value];
    return twin != nullptr ? twin : twin = graph.add_constant(value->constant.value(), value->name);
  };
  for (Node* node : from.nodes()) {
    std::vector<Value*> operands;
    for (const Value* input : node->inputs) operands.push_back(twin_of(input));
    graph.set_origin(node->sources);
    const Node* copy =
        graph.add_node(*node->primitive, std::move(operands), node->attributes, std::move(node->regions));
    for (size_t i = 0; i < node->outputs.size(); ++i) {
      twins[node->outputs[i]] = copy->outputs[i];
      copy->outputs[i]->name = node->outputs[i]->name;
    }
  }
  graph.set_origin({});
  for (const auto& [name, value] : from.outputs()) graph.add_output(name, twin_of(value));
}

}  // namespace

FrameInputs::FrameInputs(std::vector<Declaration>& inputs, const BuildOptions& options) : pictures_(options.pictures) {
  for (const auto& [name, word] : options.input_formats) {
    const auto declared = std::ranges::find(inputs, name, &Declaration::name);
    require(declared != inputs.end(), "a format is given for '{}', which is not an input; the inputs are: {}", name,
            join(inputs, ", ", [](const Declaration& input) { return text("'{}'", input.name); }));
    if (options.io_types.contains(name) || std::ranges::count(options.channels_first, name) > 0)
      fail(ErrorKind::Usage, "the format of input '{}' settles its type and layout; give those nowhere else", name);
    Input input{FrameFormat::parse(word), *declared, has_channels_last(*declared)};
    settle_size(input.own, input.own_channels_last, input.format);
    std::vector<model::Dimension>& shape = *declared->shape;
    const int64_t channels = shape[shape.size() - (input.own_channels_last ? 1 : 3)].size.value();
    check_normalisation(pictures_, std::get<DType>(input.own.type), channels);

    declared->type = input.format.dtype;
    std::ranges::copy(input.format.arrange<model::Dimension>({.name = name + ".height"}, {.name = name + ".width"},
                                                             {.size = std::ssize(input.format.order)}),
                      shape.end() - 3);
    inputs_.emplace(name, std::move(input));
  }
}

Graph FrameInputs::lower(const Model& model, const std::function<Graph(const Model&)>& lower_model) const {
  if (empty()) return lower_model(model);
  Model as_trained = model;
  for (Declaration& declared : as_trained.graph.inputs) {
    const auto input = inputs_.find(declared.name);
    if (input == inputs_.end()) continue;
    declared.type = input->second.own.type;
    std::ranges::copy(std::span(*input->second.own.shape).last(3), declared.shape->end() - 3);
  }
  Graph inner = lower_model(as_trained);

  Graph graph;
  std::unordered_map<const Value*, Value*> twins;
  for (const Value* own : inner.inputs()) {
    const auto input = inputs_.find(own->name);
    if (input == inputs_.end()) {
      twins[own] = graph.add_input(own->name, own->type);
      continue;
    }
    const FrameFormat& format = input->second.format;
    const Shape shape = formats::declared_shape(*std::ranges::find(model.graph.inputs, own->name, &Declaration::name));
    Value* const frame = graph.add_input(own->name, {format.dtype, shape});
    graph.set_origin({std::make_shared<SourceNode>(SourceNode{own->name, "InputFormat"})});
    twins[own] = prepare_frame(graph, frame, format, {own->type, input->second.own_channels_last}, pictures_);
  }
  append(graph, std::move(inner), std::move(twins));
  return graph;
}

}  // namespace eaves::api
