// All that the nodes of the lasting part may say. docs/engine-graph.md gives the meanings.
#pragma once

#include "ir/graph.h"

namespace eaves::engine_file {

/// One version of a primitive.
struct StoredPrimitive {
  std::string_view name;
  int version;
  /// "mode=edge" allows an attribute with that text, and "shape.*" all whose names start so.
  std::vector<std::string_view> attributes;

  /// The entry that allows this attribute, if one does.
  std::optional<std::string_view> entry_for(std::string_view attribute, const Attribute& value) const;
};

/// With the versions that only an upgrade rule still reads. Nothing is ever taken out.
std::span<const StoredPrimitive> vocabulary();
/// Null if it has no such version.
const StoredPrimitive* find_in_vocabulary(std::string_view primitive, int version);

/// The first thing about a node that the vocabulary lacks, such as "the attribute 'mode' of the primitive 'pool'".
std::optional<std::string> unknown_in(std::string_view primitive, int version, const Attributes& attributes);

/// A graph that says more would make a file that no release reads, which is a fault in eaves.
void ensure_storable(const Graph& graph);

}  // namespace eaves::engine_file
