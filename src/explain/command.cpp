#include "explain/command.h"

#include <algorithm>
#include <set>

#include "explain/words.h"

namespace eaves::explain {
namespace {

using Words = std::vector<std::string>;

std::string shell_word(std::string_view word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-+=.,/:@").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return std::string(word);
  std::string safe = "'";
  for (const char letter : word) safe += letter == '\'' ? std::string(R"('\'')") : std::string(1, letter);
  return safe + "'";
}

void add(Words& words, std::string flag, std::string_view value) {
  words.push_back(std::move(flag));
  words.emplace_back(value);
}

void add_machine(Words& words, const BuildOptions& options) {
  const BuildOptions defaults;
  if (!options.target.empty()) add(words, "--target", options.target);
  if (options.device != defaults.device) add(words, "--device", options.device);
  if (options.threads != defaults.threads) add(words, "--threads", std::to_string(options.threads));
  if (options.effort != defaults.effort) add(words, "--effort", std::to_string(options.effort));
  if (options.workspace != defaults.workspace) add(words, "--workspace", std::to_string(options.workspace));
  if (options.own_kernels) words.emplace_back("--own-kernels");
}

void add_precision(Words& words, const BuildOptions& options, const Words& sample_flags) {
  if (options.precision != Precision::Auto) add(words, "--precision", to_string(options.precision));
  bool needs_scales = options.precision >= Precision::Int8;
  for (const LayerPrecision& rule : options.layer_precisions) {
    add(words, "--layer-precision", text("{}={}", rule.pattern, to_string(rule.precision)));
    needs_scales = needs_scales || rule.precision >= Precision::Int8;
  }
  words.insert(words.end(), sample_flags.begin(), sample_flags.end());
  // Scales that came from memory have no file to name. Any others give the same times.
  if (sample_flags.empty() && needs_scales && options.scales != nullptr) add(words, "--calibrate", "random");
}

void add_reading(Words& words, const BuildOptions& options) {
  if (!options.signature.empty()) add(words, "--signature", options.signature);
  for (const std::string& tag : options.tags) add(words, "--tag", tag);
  for (const auto& [input, format] : options.input_formats) add(words, "--input-format", text("{}={}", input, format));
}

void add_pictures(Words& words, const PictureOptions& pictures) {
  const PictureOptions defaults;
  if (pictures.resize != defaults.resize)
    add(words, "--resize", pictures.resize == Resize::Crop ? "crop" : "letterbox");
  if (pictures.mean != defaults.mean) add(words, "--mean", join(pictures.mean, ","));
  if (pictures.deviation != defaults.deviation) add(words, "--std", join(pictures.deviation, ","));
}

void add_sizes(Words& words, const std::map<std::string, std::vector<Command::Axis>>& inputs) {
  std::set<std::string> named;
  for (const auto& [input, axes] : inputs) {
    Dims shape;
    for (const Command::Axis& axis : axes) shape.push_back(axis.size);
    if (std::ranges::any_of(axes, [](const Command::Axis& axis) { return axis.is_free && axis.name.empty(); })) {
      add(words, "--shape", text("{}={}", input, spelled(shape)));
      continue;
    }
    for (const Command::Axis& axis : axes)
      if (axis.is_free && named.insert(axis.name).second) add(words, "--dim", text("{}={}", axis.name, axis.size));
  }
}

}  // namespace

Command::Command(const Subject& subject)
    : model(subject.source.empty() || subject.source_is_engine ? "MODEL" : subject.source),
      options(subject.options),
      sample_flags(subject.sample_flags) {
  for (const Value* value : subject.network->graph.inputs()) {
    const Dims& shape = std::ranges::find(subject.inputs, value->name, &Explanation::Input::name)->shape;
    // Import fixes the sizes that the options set, and a nameless one is then known only by its option.
    const bool was_set = std::ranges::any_of(
        options.profiles, [&](const Profile& profile) { return profile.shapes.contains(value->name); });
    std::vector<Axis>& axes = inputs[value->name];
    for (const int64_t size : shape) {
      const std::string name = subject.network->axis_name(value->name, axes.size());
      axes.push_back(
          {size, !name.empty() || !value->shape()[axes.size()].is_constant() || (was_set && axes.empty()), name});
    }
  }
}

std::optional<int64_t> Command::batch() const {
  for (const auto& [name, axes] : inputs)
    if (!axes.empty() && axes[0].is_free) return axes[0].size;
  return std::nullopt;
}

void Command::set_batch(int64_t size) {
  const int64_t old = batch().value();
  for (auto& [name, axes] : inputs)
    if (!axes.empty() && axes[0].is_free && axes[0].size == old) axes[0].size = size;
}

std::string Command::line() const {
  Words words{"eaves", "explain", model};
  add_machine(words, options);
  add_precision(words, options, sample_flags);
  add_reading(words, options);
  if (!options.input_formats.empty() || !sample_flags.empty()) add_pictures(words, options.pictures);
  add_sizes(words, inputs);
  for (const std::string& output : options.outputs) add(words, "--output", output);
  return join(words, " ", shell_word);
}

}  // namespace eaves::explain
