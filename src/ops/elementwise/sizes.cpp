#include "base/elements.h"
#include "ops/checks.h"
#include "ops/elementwise.h"

namespace eaves::ops {
namespace {

const std::vector<Expr>& elements_of(const Node& node) { return node.attributes.get<Shape>("elements"); }

std::vector<TensorType> infer(const Node& node) {
  expect_operands(node, 0);
  const auto& name = node.attributes.get<std::string>("dtype");
  const auto dtype = parse_dtype(name);
  if (!dtype) fail(ErrorKind::BadInput, "'{}' is not a type of elements", name);
  const auto& shape = node.attributes.get<Dims>("shape");
  require(element_count(shape) == std::ssize(elements_of(node)), "{} sizes do not fill the shape {}",
          elements_of(node).size(), to_string(shape));
  for (const Expr& element : elements_of(node)) expect_function(node, element, {});
  return {{*dtype, to_shape(shape)}};
}

/// A binary search, which keeps the expression shallow.
Expr choose(std::span<const Expr> elements, const Expr& position, DType dtype) {
  if (elements.size() <= 1) return cast(dtype, elements.empty() ? Expr(0) : elements.front());
  const size_t half = elements.size() / 2;
  const Expr in_front = less(position, half);
  const auto front = [&] { return choose(elements.first(half), position, dtype); };
  const auto back = [&] { return choose(elements.subspan(half), position - half, dtype); };
  if (in_front.is_constant()) return always(in_front) ? front() : back();
  return select(in_front, front(), back());
}

Expr element(const Node& node, const Index& index, Operands& /*operands*/) {
  return choose(elements_of(node), flatten(index, node.output()->shape()), node.output()->dtype());
}

}  // namespace

const Primitive kSizes{.name = "sizes", .infer = infer, .element = element};

Value* sizes(Graph& graph, DType dtype, Dims shape, std::vector<Expr> elements) {
  Attributes attributes{
      {"dtype", std::string(to_string(dtype))}, {"shape", std::move(shape)}, {"elements", std::move(elements)}};
  return graph.add_node(kSizes, {}, std::move(attributes))->output();
}

}  // namespace eaves::ops
