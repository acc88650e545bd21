#include "explain/command.h"

#include <algorithm>
#include <set>

#include "explain/words.h"

namespace eaves::explain {

Command::Command(const Subject& subject)
    : model(subject.source.empty() || subject.source_is_engine ? "MODEL" : subject.source), options(subject.options) {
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
  std::string line = "eaves explain " + shell_word(model);
  const auto add = [&](std::string_view flag, std::string_view value) {
    line += text(" {} {}", flag, shell_word(value));
  };
  const BuildOptions defaults;
  if (!options.target.empty()) add("--target", options.target);
  if (options.device != defaults.device) add("--device", options.device);
  if (options.threads != defaults.threads) add("--threads", std::to_string(options.threads));
  if (options.precision != defaults.precision) add("--precision", to_string(options.precision));
  if (options.scales != nullptr) add("--scales", "SCALES");
  for (const LayerPrecision& rule : options.layer_precisions)
    add("--layer-precision", text("{}={}", rule.pattern, to_string(rule.precision)));
  if (options.effort != defaults.effort) add("--effort", std::to_string(options.effort));
  if (!options.signature.empty()) add("--signature", options.signature);
  for (const std::string& tag : options.tags) add("--tag", tag);

  std::set<std::string> named;
  for (const auto& [input, axes] : inputs) {
    Dims shape;
    for (const Axis& axis : axes) shape.push_back(axis.size);
    if (std::ranges::any_of(axes, [](const Axis& axis) { return axis.is_free && axis.name.empty(); })) {
      add("--shape", text("{}={}", input, spelled(shape)));
      continue;
    }
    for (const Axis& axis : axes)
      if (axis.is_free && named.insert(axis.name).second) add("--dim", text("{}={}", axis.name, axis.size));
  }
  for (const std::string& output : options.outputs) add("--output", output);
  return line;
}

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

}  // namespace eaves::explain
