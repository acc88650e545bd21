#include <unordered_map>

#include "base/text.h"
#include "ir/graph.h"

namespace eaves {
namespace {

/// Numbers values in order of appearance, so that graphs of one structure have one listing whatever their names.
class Listing {
 public:
  explicit Listing(std::string indent) : indent_(std::move(indent)) {}

  std::string of(const Graph& graph) && {
    for (const Value* input : graph.inputs()) add_line(text("{} = input", define(input)));
    for (const Node* node : graph.nodes()) add_node(*node);
    for (const Graph::Output& output : graph.outputs()) add_line(text("output {}", mention(output.value)));
    return std::move(lines_);
  }

 private:
  void add_node(const Node& node) {
    const std::string operands = join(node.inputs, ", ", [&](const Value* input) { return mention(input); });
    const std::string results = join(node.outputs, ", ", [&](const Value* output) { return define(output); });
    const std::string attributes = node.attributes == Attributes{} ? "" : " " + to_string(node.attributes);
    add_line(text("{} = {}({}){}", results, node.primitive->name, operands, attributes));
    for (const Graph& region : node.regions) lines_ += Listing(indent_ + "  ").of(region);
  }

  size_t number(const Value* value) { return numbers_.emplace(value, numbers_.size()).first->second; }
  std::string define(const Value* value) { return text("%{}: {}", number(value), to_string(value->type)); }
  std::string mention(const Value* value) {
    return value->constant ? text("constant {}", to_string(value->type)) : text("%{}", number(value));
  }
  void add_line(const std::string& line) { lines_ += text("{}{}\n", indent_, line); }

  std::string indent_;
  std::string lines_;
  std::unordered_map<const Value*, size_t> numbers_;
};

}  // namespace

std::string describe(const Node& node) {
  if (node.sources.empty()) return text("a node ({})", node.primitive->name);
  constexpr size_t kMostNamed = 3;
  const auto named = std::span(node.sources).first(std::min(node.sources.size(), kMostNamed));
  const size_t others = node.sources.size() - named.size();
  return text("{} {}{}", named.size() == 1 ? "node" : "nodes",
              join(named, ", ", [](const auto& source) { return text("'{}' ({})", source->name, source->op); }),
              others == 0 ? "" : text(" and {} more", others));
}

std::string to_string(const Graph& graph) { return Listing("").of(graph); }

}  // namespace eaves
