// What the rest of eaves may ask of an operation. The primitives themselves are in src/ops.
#pragma once

#include "ir/shape.h"

namespace eaves {

class Graph;
struct Node;
struct Value;

enum class Trait : uint32_t {
  None = 0,
  Elementwise = 1 << 0,  ///< Each result depends on the same position of each operand, after broadcasting.
  Movement = 1 << 1,     ///< Copies elements, and computes none.
  View = 1 << 2,         ///< Movement from one operand that strides can often express without a copy.
  Reduction = 1 << 3,    ///< Its expression loops; so recomputing an element is dear.
  Contraction = 1 << 4,  ///< A reduction that sums products of operands 0 and 1: work for tensor cores.
  KeepsAxes = 1 << 5,    ///< Result axis i is axis i of its operands of equal rank, so a layout carries through.
  ControlFlow = 1 << 6,
};

constexpr Trait operator|(Trait a, Trait b) { return Trait(static_cast<uint32_t>(a) | static_cast<uint32_t>(b)); }

/// How a primitive's expression reaches its operands. The caller decides what a load becomes: a memory access, or
/// the expression of the operand's producer.
class Operands {
 public:
  virtual ~Operands() = default;

  /// An element of an operand. Where `guard` is false the index may lie outside and the result is meaningless, so
  /// select another there.
  virtual Expr load(size_t operand, const Index& index, const Expr& guard) = 0;
  Expr load(size_t operand, const Index& index) { return load(operand, index, Expr::boolean(true)); }

  /// Combines `body` over all indices within `extents`, the first being the outermost loop.
  virtual Expr reduce(Op combiner, const Shape& extents, const std::function<Expr(const Index&)>& body) = 0;

  /// `value`, failing the run if this element is wanted and `condition` is false.
  virtual Expr checked(const Expr& condition, const Expr& value) { return required(condition, value); }
};

struct Primitive {
  /// Engine files store both. A changed meaning needs a new version.
  std::string_view name;
  int version = 1;

  Trait traits = Trait::None;

  /// The results' types. Refuses operands and attributes that do not fit, as bad input.
  std::vector<TensorType> (*infer)(const Node& node) = nullptr;

  /// What inference took on trust about symbolic sizes, as a Bool. The meaning holds only where it is true, and
  /// compose() turns it into a Require. It is the constant true for static sizes.
  Expr (*assumption)(const Node& node) = nullptr;

  /// The meaning, as the element of the single result at `index`...
  Expr (*element)(const Node& node, const Index& index, Operands& operands) = nullptr;
  /// ...or as other primitives, added to `graph`.
  std::vector<Value*> (*decompose)(Graph& graph, const Node& node) = nullptr;
  /// ...or as a loop on the host, which a primitive with an expression may also have, for speed.
  std::vector<Tensor> (*evaluate)(const Node& node, std::span<const Tensor> inputs, const Bindings& sizes) = nullptr;

  /// For a primitive whose result holds each element of each operand exactly once: where `index` of `operand` lands.
  /// The operand can then be written in place.
  Index (*destination)(const Node& node, size_t operand, const Index& index) = nullptr;

  /// Arithmetic operations, a multiply-add being 2. Absent where there are none to speak of.
  Expr (*flops)(const Node& node) = nullptr;

  bool has(Trait trait) const { return (static_cast<uint32_t>(traits) & static_cast<uint32_t>(trait)) != 0; }
};

}  // namespace eaves
