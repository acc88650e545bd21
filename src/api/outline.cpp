#include "api/outline.h"

#include <deque>
#include <unordered_map>

#include "base/flat_map.h"
#include "formats/tensorflow/names.h"
#include "formats/tensorflow/tensorflow.h"
#include "model/prune.h"

namespace eaves::api {
namespace {

using Places = std::vector<uint32_t>;

/// What the names within one graph refer to.
struct Scope {
  const Scope* outer = nullptr;
  FlatMap<std::string_view, Places> producers;
};

class Outliner {
 public:
  explicit Outliner(const Model& model) : is_tensorflow_(model.format == tensorflow::kFormat) {
    if (!is_tensorflow_) return;
    for (const model::Function& function : model.functions) unopened_.emplace(function.name, &function);
  }

  Outline run(const model::Graph& graph, const Graph& lowered) {
    Scope scope;
    declare(graph, scope);
    for (const Graph::Output& output : lowered.outputs()) {
      const Places named = find(scope, output.name);
      // The items of a sequence, "NAME[0]" and so on, are outputs of their own.
      need(named.empty() ? find(scope, std::string_view(output.name).substr(0, output.name.rfind('['))) : named);
    }

    while (!pending_.empty()) {
      const uint32_t place = pending_.back();
      pending_.pop_back();
      open_bodies(place);
      need(outline_[place].inputs);
    }
    return std::move(outline_);
  }

 private:
  /// A signature's outputs are nameless nodes, which stand for their inputs.
  bool is_alias(const model::Node& node) const { return is_tensorflow_ && node.name.empty() && !node.inputs.empty(); }

  void declare(const model::Graph& graph, Scope& scope) {
    const size_t first = outline_.size();
    for (const model::Node& node : graph.nodes) {
      if (is_alias(node)) continue;
      const Places place = {static_cast<uint32_t>(outline_.size())};
      if (is_tensorflow_) scope.producers[node.name] = place;
      for (const std::string& output : node.outputs)
        if (!output.empty()) scope.producers[output] = place;
      outline_.push_back({.name = model::display_name(node), .op = node.op});
      origins_.emplace_back(&node, &scope);
    }
    for (size_t place = first; place < outline_.size(); ++place)
      for (const std::string& input : origins_[place].first->inputs) link(place, find(scope, input));
    for (const model::Node& node : graph.nodes)
      if (is_alias(node)) scope.producers[node.outputs.at(0)] = find(scope, node.inputs[0]);
  }

  Places find(const Scope& scope, std::string_view tensor) const {
    for (const std::string_view name : {tensor, is_tensorflow_ ? tensorflow::Reference(tensor).node : tensor})
      if (const Places* found = scope.producers.find(name)) return *found;
    return scope.outer != nullptr ? find(*scope.outer, tensor) : Places();
  }

  void link(size_t place, const Places& producers) {
    Places& inputs = outline_[place].inputs;
    inputs.insert(inputs.end(), producers.begin(), producers.end());
  }

  void need(const Places& places) {
    for (const uint32_t place : places)
      if (!std::exchange(outline_[place].is_needed, true)) pending_.push_back(place);
  }

  /// Adds the subgraphs and functions of a node, which then reads their results.
  void open_bodies(uint32_t place) {
    const auto [node, scope] = origins_[place];
    const auto open = [&](const model::Graph& body, Scope& inner) {
      declare(body, inner);
      for (const model::Declaration& output : body.outputs) link(place, find(inner, output.name));
    };
    const auto open_function = [&, node = node, scope = scope](std::string_view name) {
      const auto entry = unopened_.extract(name);
      if (!entry) return;
      const model::Graph& body = entry.mapped()->body;
      Scope& inner = scopes_.emplace_back();
      for (size_t i = 0; i < std::min(body.inputs.size(), node->inputs.size()); ++i)
        inner.producers[body.inputs[i].name] = find(*scope, node->inputs[i]);
      open(body, inner);
    };

    open_function(node->op);
    for (const auto& [name, attribute] : node->attributes) {
      if (const auto* body = std::get_if<model::Subgraph>(&attribute)) open(**body, scopes_.emplace_back(Scope{scope}));
      if (const auto* function = std::get_if<std::string>(&attribute)) open_function(*function);
      if (const auto* functions = std::get_if<std::vector<std::string>>(&attribute))
        std::ranges::for_each(*functions, open_function);
    }
  }

  bool is_tensorflow_;
  std::unordered_map<std::string_view, const model::Function*> unopened_;
  std::deque<Scope> scopes_;
  Outline outline_;
  std::vector<std::pair<const model::Node*, const Scope*>> origins_;  ///< As the outline has them.
  Places pending_;
};

}  // namespace

Outline outline_of(const Model& model, const Graph& lowered) { return Outliner(model).run(model.graph, lowered); }

}  // namespace eaves::api
