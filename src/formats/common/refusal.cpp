#include "formats/common/refusal.h"

#include "base/names.h"
#include "base/text.h"
#include "model/prune.h"

namespace eaves::formats {
namespace {

std::string message_for(const std::vector<RefusedNode>& nodes) {
  const auto line = [](const RefusedNode& node) {
    return printable(text("node '{}' ({}): {}", node.name, node.op, node.reason));
  };
  return text(
      "the model has {0} that eaves does not support; rewrite {1}, register a custom operator, or choose outputs that "
      "do not need {1}:\n  {2}",
      nodes.size() == 1 ? "a node" : text("{} nodes", nodes.size()), nodes.size() == 1 ? "it" : "them",
      join(nodes, "\n  ", line));
}

}  // namespace

RefusedNode::RefusedNode(const model::Node& node, std::string_view reason)
    : name(model::display_name(node)), op(model::qualified_op(node)), reason(reason) {}

UnsupportedNodes::UnsupportedNodes(std::vector<RefusedNode> nodes)
    : Error(ErrorKind::Unsupported, message_for(nodes)), nodes_(std::move(nodes)) {}

}  // namespace eaves::formats
