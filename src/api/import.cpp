#include "api/import.h"

#include <algorithm>

#include "api/frames.h"
#include "api/outline.h"
#include "api/profiles.h"
#include "api/storage.h"
#include "base/fail.h"
#include "formats/common/lowering.h"
#include "formats/onnx/onnx.h"
#include "formats/onnx/request.h"
#include "formats/tensorflow/tensorflow.h"
#include "ir/elements_read.h"
#include "model/prune.h"

namespace eaves::api {
namespace {

using Inputs = std::vector<model::Declaration>;

/// TensorRT took a UFF file's shapes from the caller, so many files state wrong ones.
void forget_overruled_shapes(Model& model, std::span<const Profile> profiles) {
  if (model.format != tensorflow::kFormat || model.producer != "UFF") return;
  for (model::Declaration& input : model.graph.inputs)
    if (std::ranges::any_of(profiles, [&](const Profile& profile) { return profile.shapes.contains(input.name); }))
      input.shape.reset();
}

/// An input of unknown rank takes that of the first shape given for it.
void adopt_ranks(Inputs& inputs, std::span<const Profile> profiles) {
  for (model::Declaration& input : inputs)
    for (const Profile& profile : profiles)
      if (const auto given = profile.shapes.find(input.name); !input.shape && given != profile.shapes.end())
        input.shape.emplace(given->second.size());
}

/// Exporters give one name to axes that need not be equal, such as those of a cache that starts empty. Axes that the
/// profiles give different ranges are told apart by primes: "length", "length'" and so on.
void separate_axes(Inputs& inputs, std::span<const Profile> profiles, const Reporter& reporter) {
  using Given = std::vector<std::optional<SizeRange>>;
  const auto may_agree = [](const auto& a, const auto& b) { return !a || !b || a == b; };
  std::map<std::string, Given> known;
  for (model::Declaration& input : inputs) {
    for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      std::string& name = (*input.shape)[axis].name;
      if (name.empty() || (*input.shape)[axis].size) continue;
      Given given;
      for (const Profile& profile : profiles) {
        const auto shape = profile.shapes.find(input.name);
        const bool is_set = shape != profile.shapes.end() && axis < shape->second.size();
        given.push_back(is_set ? std::optional(shape->second[axis]) : std::nullopt);
      }
      const std::string own = name;
      while (known.contains(name) && !std::ranges::equal(known.at(name), given, may_agree)) name += '\'';
      const auto [entry, is_new] = known.emplace(name, given);
      for (size_t i = 0; i < given.size(); ++i)
        if (given[i]) entry->second[i] = given[i];
      if (is_new && name != own)
        reporter.notice(text("axis {} of input '{}' is given other sizes than another that the model names '{}'", axis,
                             input.name, own));
    }
  }
}

std::map<std::string, std::vector<std::string>> axis_names_of(const model::Graph& graph) {
  std::map<std::string, std::vector<std::string>> names;
  // An input's names win over those of an output that is the same tensor.
  for (const auto* declarations : {&graph.outputs, &graph.inputs}) {
    for (const model::Declaration& tensor : *declarations) {
      if (!tensor.shape) continue;
      std::vector<std::string>& axes = names[tensor.name] = {};
      for (const model::Dimension& dimension : *tensor.shape) axes.push_back(dimension.name);
    }
  }
  return names;
}

/// Fixes each free size that has the same single value in all profiles, given `unset` where one does not set it.
/// Returns whether there was any.
bool fix_sizes(Inputs& inputs, std::span<const Ranges> profiles, const SizeRange& unset) {
  bool fixed_any = false;
  for (model::Declaration& input : inputs) {
    for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      if ((*input.shape)[axis].size) continue;
      const std::string symbol = symbol_of(input, axis);
      const auto range_in = [&](const Ranges& ranges) {
        return ranges.contains(symbol) ? ranges.at(symbol) : axis == 0 ? unset : kAnySize;
      };
      const int64_t size = range_in(profiles.front()).opt;
      if (!std::ranges::all_of(profiles, [&](const Ranges& ranges) { return range_in(ranges) == size; })) continue;
      (*input.shape)[axis] = {.size = size};
      fixed_any = true;
    }
  }
  return fixed_any;
}

/// The inputs that every request gives, and in one rank.
Graph plain_inputs_of(const model::Graph& graph) {
  Graph inputs;
  for (const model::Declaration& input : graph.inputs)
    if (const auto* dtype = std::get_if<DType>(&input.type); dtype != nullptr && input.shape && !input.is_optional)
      inputs.add_input(input.name, {*dtype, formats::declared_shape(input)});
  return inputs;
}

/// A batch that nothing sets stays a symbol where it can, so that requests may still choose it. Otherwise it is 1.
Graph lower(Model& model, const FrameInputs& frames, std::span<const Ranges> profiles, const BuildOptions& options,
            const Reporter& reporter) {
  const auto lower_format = [&](const Model& source) {
    const ElementsRead built_in;
    Graph graph = (source.format == tensorflow::kFormat ? tensorflow::lower : onnx::lower)(source, options.outputs);
    built_in.unname_in(graph);
    return graph;
  };
  fix_sizes(model.graph.inputs, profiles, kAnySize);
  try {
    return frames.lower(model, lower_format);
  } catch (const onnx::NeedsRequest&) {
    throw;
  } catch (const Error&) {
    if (!fix_sizes(model.graph.inputs, profiles, 1)) throw;
  }
  Graph graph = frames.lower(model, lower_format);
  reporter.notice("the batch size is free and nothing sets it, so it is 1; choose another with --shape or --dim");
  return graph;
}

}  // namespace

ImportedModel import_model(Model model, const BuildOptions& options, const Reporter& reporter,
                           const std::map<std::string, SharedBytes>& files) {
  forget_overruled_shapes(model, options.profiles);
  const std::vector<Profile> given = in_models_order(options, model.graph.inputs);
  const FrameInputs frames(model.graph.inputs, options);
  adopt_ranks(model.graph.inputs, given);
  separate_axes(model.graph.inputs, given, reporter);
  std::vector<Ranges> profiles;
  for (const Profile& profile : given) profiles.push_back(resolve(profile, model.graph.inputs));
  if (profiles.empty()) profiles.emplace_back();

  Network network{.axis_names = axis_names_of(model.graph),
                  .model_metadata = model.metadata,
                  .input_formats = options.input_formats};
  if (!frames.empty()) network.pictures = options.pictures;
  try {
    network.graph = lower(model, frames, profiles, options, reporter);
  } catch (const onnx::NeedsRequest& cause) {
    if (!frames.empty())
      fail(ErrorKind::Unsupported, "{}, so the model cannot take frames; fix its other sizes with --shape or --dim",
           cause.what());
    if (files.empty()) throw;
    reporter.notice(text("{}, so the model is built for each kind of request that it meets", cause.what()));
    network.graph = plain_inputs_of(options.outputs.empty() ? model.graph : model::prune(model.graph, options.outputs));
    network.model_files = files;
  }
  change_storage(network, options);
  network.graph.tidy();
  network.outline = outline_of(model, network.graph);
  return {std::make_shared<const Network>(std::move(network)), std::move(profiles)};
}

void fix_sizes(Model& model, const Profile& profile) {
  forget_overruled_shapes(model, {&profile, 1});
  adopt_ranks(model.graph.inputs, {&profile, 1});
  const Ranges ranges = resolve(profile, model.graph.inputs);
  fix_sizes(model.graph.inputs, {&ranges, 1}, kAnySize);
}

}  // namespace eaves::api
