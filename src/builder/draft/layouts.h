// How values would best be stored.
#pragma once

#include "builder/draft/draft.h"

namespace eaves::builder {

/// What a node asks of one operand.
struct Wish {
  std::optional<DType> dtype;
  std::optional<Layout> layout;

  bool is_met_by(const View& view) const;
};

Wish wish_of(const Draft& draft, const Node& node, size_t operand);

/// What all its readers ask of a value.
std::vector<Wish> wishes_for(const Draft& draft, const Value& value);

/// A layout for each value that any node has an opinion on, directly or through nodes that keep their axes.
std::unordered_map<const Value*, Layout> preferred_layouts(const Draft& draft);

}  // namespace eaves::builder
