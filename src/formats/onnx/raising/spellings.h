// How ONNX spells the primitives that it has operators for. All others are written from their meaning.
#pragma once

#include "formats/onnx/raising/scribe.h"

namespace eaves::onnx {

/// A node that is to be written.
struct Request {
  Scribe& scribe;
  const Node& node;
  const Names& inputs;

  const Shape& input_shape(size_t operand = 0) const { return node.inputs[operand]->shape(); }
  const Shape& shape() const { return node.output()->shape(); }
  DType dtype() const { return node.output()->dtype(); }

  /// An operand in its computing_type().
  Name wide(size_t operand) const;
  /// A result in its computing_type(), as the node's only one.
  Names narrowed(const Name& result) const;
};

/// Gives the node's results, or nothing where ONNX's operator cannot mean the same.
using Spelling = std::optional<Names> (*)(const Request& request);
using Spellings = std::vector<std::pair<const Primitive*, Spelling>>;

Spellings layer_spellings();
Spellings selection_spellings();

/// The positions at which a Bool vector is true.
Name nonzero(Scribe& scribe, const Name& flags);

std::optional<Names> spell(Scribe& scribe, const Node& node, const Names& inputs);

}  // namespace eaves::onnx
