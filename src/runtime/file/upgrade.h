// How nodes that an earlier release stored become this release's.
#pragma once

#include "ir/graph.h"

namespace eaves::engine_file {

struct StoredNode {
  std::string primitive;
  int version = 1;
  std::vector<Value*> inputs;
  Attributes attributes;
  std::vector<Graph> regions;
};

/// What became of one version of a primitive.
struct UpgradeRule {
  std::string_view primitive;
  int version;
  /// Turns the node into a later version, or another primitive, with the same results. It may add nodes in front.
  void (*rewrite)(Graph& graph, StoredNode& node);
};

/// One for each version of a primitive that the vocabulary has, and that is no longer current.
std::span<const UpgradeRule> upgrade_rules();

/// Applies rules until none matches, and appends the node.
Node* add_stored_node(Graph& graph, StoredNode node, std::span<const UpgradeRule> rules = upgrade_rules());

/// Refuses a sound file that uses something unknown, such as "the element type 'int4'".
[[noreturn]] void needs_newer_release(std::string_view unknown);

}  // namespace eaves::engine_file
