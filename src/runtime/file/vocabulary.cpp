#include "runtime/file/vocabulary.h"

#include <algorithm>

#include "base/fail.h"

namespace eaves::engine_file {

std::span<const StoredPrimitive> vocabulary() {
  static const std::vector<StoredPrimitive> primitives = {
      {"arg_reduce", 1, {"reduction=min", "reduction=max", "axis", "last"}},
      {"bit_cast", 1, {"dtype"}},
      {"broadcast", 1, {"shape"}},
      {"concat", 1, {"axis"}},
      {"conv", 1, {"size", "strides", "dilations", "pads_before", "pads_after", "groups"}},
      {"conv_transpose", 1, {"size", "strides", "dilations", "pads_before", "pads_after", "groups"}},
      {"cumulate", 1, {"combiner=add", "combiner=mul", "axis"}},
      {"custom",
       1,
       {"operator", "version", "dtypes", "shape.*", "value.*", "reals.*", "strings.*", "cuda.source", "cuda.name",
        "cuda.grid", "cuda.block", "cuda.scalars", "cuda.shared_bytes"}},
      {"dequantize", 1, {}},
      {"elementwise", 1, {"function"}},
      {"gather", 1, {"axis"}},
      {"generate", 1, {"shape", "function"}},
      {"group_rows", 1, {"sorted"}},
      {"if", 1, {}},
      {"indexed", 1, {"shape", "function"}},
      {"indexed_reduce", 1, {"shape", "extents", "function", "combiner=add", "combiner=min", "combiner=max"}},
      {"loop", 1, {"stacks", "height"}},
      {"matmul", 1, {"transpose_b"}},
      {"pad", 1, {"before", "after", "mode=constant", "mode=reflect", "mode=edge", "mode=wrap"}},
      {"pool",
       1,
       {"size", "strides", "dilations", "pads_before", "pads_after", "kind=max", "kind=average", "counted_before",
        "counted_after"}},
      {"quantize", 1, {"ties=even", "ties=up"}},
      {"read_size", 1, {"symbol", "bound"}},
      {"recurrence", 1, {"steps", "cell"}},
      {"reduce", 1, {"reduction=sum", "reduction=mean", "reduction=product", "reduction=min", "reduction=max", "axes"}},
      {"reshape", 1, {"shape"}},
      {"resize",
       1,
       {"shape", "coordinates", "filter=nearest", "filter=linear", "filter=cubic", "cubic_coefficient",
        "exclude_outside"}},
      {"scatter", 1, {"axis", "combiner=none", "combiner=add", "combiner=mul", "combiner=min", "combiner=max"}},
      {"sizes", 1, {"dtype", "shape", "elements"}},
      {"slice", 1, {"starts", "steps", "sizes"}},
      {"softmax", 1, {"axis", "logarithm"}},
      {"suppress_overlaps", 1, {"bound"}},
      {"top_k", 1, {"axis", "count", "largest"}},
      {"transpose", 1, {"permutation"}},
      {"true_positions", 1, {}},
  };
  return primitives;
}

std::optional<std::string_view> StoredPrimitive::entry_for(std::string_view attribute, const Attribute& value) const {
  const auto* choice = std::get_if<std::string>(&value);
  const auto found = std::ranges::find_if(attributes, [&](std::string_view entry) {
    if (entry.ends_with('*')) return attribute.starts_with(entry.substr(0, entry.size() - 1));
    const size_t equals = entry.find('=');
    return entry.substr(0, equals) == attribute &&
           (equals == std::string_view::npos || (choice != nullptr && entry.substr(equals + 1) == *choice));
  });
  return found != attributes.end() ? std::optional(*found) : std::nullopt;
}

const StoredPrimitive* find_in_vocabulary(std::string_view primitive, int version) {
  for (const StoredPrimitive& stored : vocabulary())
    if (stored.name == primitive && stored.version == version) return &stored;
  return nullptr;
}

std::optional<std::string> unknown_in(std::string_view primitive, int version, const Attributes& attributes) {
  const StoredPrimitive* known = find_in_vocabulary(primitive, version);
  if (known == nullptr) return text("version {} of the primitive '{}'", version, primitive);
  for (const auto& [name, value] : attributes) {
    if (known->entry_for(name, value)) continue;
    const auto* choice = std::get_if<std::string>(&value);
    return text("the attribute '{}{}' of the primitive '{}'", name, choice != nullptr ? "=" + *choice : "", primitive);
  }
  return std::nullopt;
}

void ensure_storable(const Graph& graph) {
  for (const Node* node : graph.nodes()) {
    if (const auto unknown = unknown_in(node->primitive->name, node->primitive->version, node->attributes))
      broken(text("the engine format has a word for {}", *unknown));
    std::ranges::for_each(node->regions, ensure_storable);
  }
}

}  // namespace eaves::engine_file
