#include "ops/indexed.h"

#include <unordered_map>

#include "ops/checks.h"
#include "ops/elementwise.h"

namespace eaves::ops {
namespace {

Shape extents_of(const Node& node) { return node.is(kIndexedReduce) ? sizes_attribute(node, "extents") : Shape(); }

Op combiner_of(const Node& node) {
  const auto& name = node.attributes.get<std::string>("combiner");
  const std::optional<Op> combiner = parse_op(name);
  require(combiner.has_value(), "'{}' cannot combine a reduction", name);
  return *combiner;
}

Index arguments(size_t first, size_t count) {
  Index index;
  while (index.size() < count) index.push_back(Expr::argument(static_cast<int>(first + index.size()), DType::Int64));
  return index;
}

Expr inside(std::span<const Expr> index, const Shape& shape) {
  Expr holds = Expr::boolean(true);
  for (size_t axis = 0; axis < index.size(); ++axis) holds = holds & in_bounds(index[axis], shape[axis]);
  return holds;
}

std::vector<TensorType> infer(const Node& node) {
  const Shape& shape = sizes_attribute(node, "shape");
  const size_t indices = shape.size() + extents_of(node).size();
  visit(function_of(node), [&](const Expr& part) {
    const auto slot = static_cast<size_t>(part->slot);
    require(part.op() != Op::Reduce, "the function of {} may not reduce", node.primitive->name);
    require(part.op() != Op::Argument || (slot < indices && part.dtype() == DType::Int64),
            "the function of {} reads an index that it does not have", node.primitive->name);
    if (part.op() != Op::Load) return;
    require(slot < node.inputs.size() && part.dtype() == node.inputs[slot]->dtype(),
            "the function of {} reads an operand that it does not have", node.primitive->name);
    require(part->operands.size() == node.inputs[slot]->shape().size() + 1, "'{}' must have {} axes, but is {}",
            node.inputs[slot]->name, part->operands.size() - 1, to_string(node.inputs[slot]->type));
  });
  if (node.is(kIndexedReduce)) identity_of(combiner_of(node), function_of(node).dtype());  // Refuses other operations.
  return {{function_of(node).dtype(), shape}};
}

/// A node's function at given indices, with its Loads and checks handed to the operands.
class Instance {
 public:
  Instance(const Node& node, Index indices, Operands& operands)
      : node_(node), indices_(std::move(indices)), limits_(node.output()->shape()), operands_(operands) {
    for (const Expr& extent : extents_of(node)) limits_.push_back(extent);
  }

  Expr of(const Expr& part) {
    if (part.op() == Op::Argument) return indices_[part->slot];
    if (part->operands.empty()) return part;
    if (const auto known = done_.find(part); known != done_.end()) return known->second;
    std::vector<Expr> inner;
    for (const Expr& operand : part->operands) inner.push_back(of(operand));
    if (part.op() == Op::Load) return done_[part] = load(part, inner.front(), {inner.begin() + 1, inner.end()});
    return done_[part] = part.op() == Op::Require ? operands_.checked(inner[0], inner[1]) : with_operands(*part, inner);
  }

 private:
  Expr load(const Expr& written, const Expr& guard, const Index& index) {
    const Shape& shape = node_.inputs[written->slot]->shape();
    const auto positions = std::span(written->operands).subspan(1);
    const bool is_padded = written.operand(0) == inside(positions, shape);
    Expr valid = Expr::boolean(true);
    for (size_t axis = 0; axis < shape.size() && !is_padded; ++axis) {
      // Ranges alone do not show that an index stays below a free size.
      const bool spans_axis = positions[axis].op() == Op::Argument && limits_[positions[axis]->slot] == shape[axis];
      if (!spans_axis) valid = valid & in_bounds(index[axis], shape[axis]);
    }
    const Expr element = select(guard, operands_.load(written->slot, index, guard & valid), 0);
    return operands_.checked(valid | !guard, element);
  }

  const Node& node_;
  Index indices_;
  Shape limits_;
  Operands& operands_;
  std::unordered_map<Expr, Expr, ExprHash> done_;
};

Expr element(const Node& node, const Index& index, Operands& operands) {
  return Instance(node, index, operands).of(function_of(node));
}

Expr reduced_element(const Node& node, const Index& index, Operands& operands) {
  const DType dtype = node.output()->dtype();
  return cast(dtype, operands.reduce(combiner_of(node), extents_of(node), [&](const Index& k) {
    Index indices = index;
    indices.insert(indices.end(), k.begin(), k.end());
    return cast(accumulator_of(dtype), element(node, indices, operands));
  }));
}

Expr reduced_flops(const Node& node) { return product(node.output()->shape()) * product(extents_of(node)); }

}  // namespace

const Primitive kIndexed{.name = "indexed", .infer = infer, .element = element};

const Primitive kIndexedReduce{.name = "indexed_reduce",
                               .traits = Trait::Reduction,
                               .infer = infer,
                               .element = reduced_element,
                               .flops = reduced_flops};

Expr Reader::operator()(Value* tensor, const Index& index, const Expr& wanted) {
  const auto slot = std::ranges::find(operands_, tensor) - operands_.begin();
  if (slot == std::ssize(operands_)) operands_.push_back(tensor);
  return Expr::load(static_cast<int>(slot), tensor->dtype(), index, wanted);
}

Expr Reader::padded(Value* tensor, const Index& index) {
  ensure(index.size() == tensor->shape().size(), "an index has an entry for each axis");
  return (*this)(tensor, index, inside(index, tensor->shape()));
}

Value* indexed(Graph& graph, Shape shape, const std::function<Expr(Reader&, const Index&)>& formula) {
  Reader at;
  const Expr function = formula(at, arguments(0, shape.size()));
  return graph.add_node(kIndexed, at.operands(), {{"shape", std::move(shape)}, {"function", function}})->output();
}

Value* indexed_reduce(Graph& graph, Shape shape, Op combiner, Shape extents,
                      const std::function<Expr(Reader&, const Index&, const Index&)>& formula) {
  Reader at;
  const Expr function = formula(at, arguments(0, shape.size()), arguments(shape.size(), extents.size()));
  Attributes attributes{{"shape", std::move(shape)},
                        {"combiner", std::string(to_string(combiner))},
                        {"extents", std::move(extents)},
                        {"function", function}};
  return graph.add_node(kIndexedReduce, at.operands(), std::move(attributes))->output();
}

}  // namespace eaves::ops
