#include "runtime/file/upgrade.h"

#include <algorithm>

#include "base/fail.h"
#include "ops/registry.h"

namespace eaves::engine_file {

std::span<const UpgradeRule> upgrade_rules() {
  return {};  // Every primitive is at its first version.
}

Node* add_stored_node(Graph& graph, StoredNode node, std::span<const UpgradeRule> rules) {
  const auto matches = [&](const UpgradeRule& rule) {
    return rule.primitive == node.primitive && rule.version == node.version;
  };
  for (auto rule = std::ranges::find_if(rules, matches); rule != rules.end();
       rule = std::ranges::find_if(rules, matches))
    rule->rewrite(graph, node);

  const Primitive* primitive = ops::find_primitive(node.primitive);
  if (primitive == nullptr || primitive->version != node.version)
    needs_newer_release(text("version {} of the primitive '{}'", node.version, node.primitive));
  return graph.add_node(*primitive, std::move(node.inputs), std::move(node.attributes), std::move(node.regions));
}

void needs_newer_release(std::string_view unknown) {
  fail(ErrorKind::Unsupported, "the engine uses {}, which this release does not know; update eaves", unknown);
}

}  // namespace eaves::engine_file
