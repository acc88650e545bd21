#include "formats/onnx/lowering/refusals.h"

#include <algorithm>

#include "base/fail.h"
#include "model/prune.h"

namespace eaves::onnx {
namespace {

std::string_view why_missing(const model::Node& node) {
  if (node.domain == "ai.onnx.ml" || node.domain.starts_with("ai.onnx.preview")) return "its domain is out of scope";
  if (node.domain.empty() && (node.op.starts_with("String") || node.op == "RegexFullMatch"))
    return "strings are out of scope";
  if (node.domain.empty() && node.op == "ImageDecoder") return "decoding pictures is out of scope";
  return "unknown operator";
}

}  // namespace

Definition definition_of(const model::Node& node, const model::Opsets& opsets, const Model& model) {
  if (auto custom = custom_definition_of(node)) return custom;
  const auto function = std::ranges::find_if(model.functions, [&](const model::Function& candidate) {
    return candidate.name == node.op && candidate.domain == node.domain && candidate.overload == node.overload;
  });
  if (function != model.functions.end()) return &*function;

  const std::span<const Operator> versions = versions_of(model::qualified_op(node));
  if (versions.empty()) return std::string(why_missing(node));
  const auto opset = opsets.find(node.domain);
  require(opset != opsets.end(), "{} needs an opset for {}, but the model imports none", model::describe(node),
          node.domain.empty() ? "the standard domain" : node.domain);
  const auto later = std::ranges::upper_bound(versions, opset->second, {}, &Operator::since);
  if (later != versions.begin()) return &*(later - 1);
  return text("supported from opset {}, but the model has opset {}; onnx.version_converter can upgrade it",
              later->since, opset->second);
}

void Refusals::add(const model::Node& node, std::string_view reason) {
  if (refused_.insert(&node).second) nodes_.emplace_back(node, reason);
}

void Refusals::survey(const model::Node& node, const model::Opsets& opsets) {
  std::vector<std::pair<const model::Node*, const model::Opsets*>> found = {{&node, &opsets}};
  const auto enter = [&](const model::Graph& graph, const model::Opsets& versions) {
    if (!surveyed_.insert(&graph).second) return;
    for (const model::Node* inner : model::needed_nodes(graph)) found.emplace_back(inner, &versions);
  };
  for (size_t next = 0; next < found.size(); ++next) {  // NOLINT(modernize-loop-convert): the list grows.
    const auto [current, versions] = found[next];
    const Definition definition = definition_of(*current, *versions, *model_);
    if (const auto* reason = std::get_if<std::string>(&definition)) add(*current, *reason);
    if (const auto* function = std::get_if<const model::Function*>(&definition))
      enter((*function)->body, (*function)->opsets.empty() ? *versions : (*function)->opsets);
    for (const auto& [name, attribute] : current->attributes)
      if (const auto* subgraph = std::get_if<model::Subgraph>(&attribute)) enter(**subgraph, *versions);
  }
}

void Refusals::raise() const {
  if (!nodes_.empty()) throw formats::UnsupportedNodes(nodes_);
}

}  // namespace eaves::onnx
