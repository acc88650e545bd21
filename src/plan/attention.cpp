#include "plan/attention.h"

#include "ops/compose.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace eaves {
namespace {

constexpr size_t kMostNodes = 32;

Shape without_last(const Shape& shape, int axes) { return {shape.begin(), shape.end() - axes}; }

bool is_plain_product(const Node& node, const Site& site) {
  const DType dtype = node.output()->dtype();
  return node.is(ops::kMatMul) && site.is_open(&node) && node.inputs.size() == 2 && is_float(dtype) &&
         dtype != DType::Float64;
}

/// Whether each row of `user`'s result comes from the same row of `value`, and from no other.
bool keeps_rows(const Node& user, const Value& value, const Site& site) {
  if (user.outputs.size() != 1 || user.output()->rank() == 0) return false;
  const Shape& shape = user.output()->shape();
  if (user.is(ops::kReshape)) return shape.back() == value.shape().back() && site.views.contains(user.output());
  if (!site.is_open(&user) || without_last(shape, 1) != without_last(value.shape(), 1)) return false;
  return user.has(Trait::Elementwise) || (user.is(ops::kReduce) && ops::axes_of(user) == Dims{value.rank() - 1});
}

/// Follows every use of the first product, and returns false unless they all end in one more product.
bool gather_nodes(Attention& attention, const Site& site) {
  Nodes& nodes = attention.nodes = {attention.scoring};
  for (size_t next = 0; next < nodes.size(); ++next) {
    const Value& value = *nodes[next]->output();
    if (site.graph->is_output(&value) || nodes.size() > kMostNodes) return false;
    for (const Node* user : value.users) {
      if (keeps_rows(*user, value, site)) {
        if (std::ranges::count(nodes, user) == 0) nodes.push_back(user);
      } else if (attention.mixing == nullptr && user->is(ops::kMatMul) && user->inputs[0] == &value) {
        attention.mixing = user;
      } else {
        return false;
      }
    }
  }
  if (attention.mixing == nullptr || !is_plain_product(*attention.mixing, site)) return false;
  nodes.push_back(attention.mixing);
  return true;
}

/// Without the roundings and the checks of sizes around it.
Expr bare(const Expr& expr) {
  if (expr.op() == Op::Require) return bare(expr.operand(1));
  return expr.op() == Op::Cast && is_float(expr.dtype()) ? bare(expr.operand(0)) : expr;
}

/// Reads a value as a formula in two earlier ones, which become Arguments 0 and 1.
Expr formula_of(const Value& value, const Value& first, const Value& second, const Nodes& nodes) {
  return bare(ops::compose(value, index_variables("%i", value.shape()),
                           [&](const Value& operand, const Index& index, const Expr& guard) -> std::optional<Expr> {
                             if (&operand == &first || &operand == &second)
                               return Expr::argument(&operand == &first ? 0 : 1, operand.dtype());
                             if (std::ranges::count(nodes, operand.producer) > 0) return std::nullopt;
                             return Expr::load(0, operand.dtype(), index, guard);
                           }));
}

bool combines_arguments(const Expr& expr, Op op) {
  const auto is_argument = [&](int slot) {
    return bare(expr.operand(slot)).op() == Op::Argument && bare(expr.operand(slot))->slot == slot;
  };
  return expr.op() == op && is_argument(0) && is_argument(1);
}

/// Whether a condition is the same all along a row. One weight is NaN only if all are.
bool holds_for_whole_rows(const Expr& condition, std::string_view column) {
  if (condition.op() == Op::Equal && condition.operand(0) == condition.operand(1) &&
      combines_arguments(bare(condition.operand(0)), Op::Div))
    return true;
  if (condition.op() == Op::Argument || (condition.op() == Op::Symbol && condition->name == column)) return false;
  return std::ranges::all_of(condition->operands, [&](const Expr& part) { return holds_for_whole_rows(part, column); });
}

bool is_share_or_zero(const Expr& weight, std::string_view column) {
  if (weight.op() != Op::Select) return combines_arguments(weight, Op::Div);
  const auto keeps = [&](int share, int zero) {
    return weight.operand(zero).is_constant() && weight.operand(zero)->real == 0 &&
           is_share_or_zero(bare(weight.operand(share)), column);
  };
  return holds_for_whole_rows(weight.operand(0), column) && (keeps(1, 2) || keeps(2, 1));
}

/// Returns false unless the nodes between the products hold one softmax, and nothing else that loops.
bool find_softmax(Attention& attention) {
  Nodes reductions = attention.nodes;
  std::erase_if(reductions, [](const Node* node) { return !node->is(ops::kReduce); });
  if (reductions.size() != 2 || ops::reduction_of(*reductions[0]) != ops::Reduction::Max ||
      ops::reduction_of(*reductions[1]) != ops::Reduction::Sum)
    return false;
  const Value& logits = *(attention.logits = reductions[0]->inputs[0]);
  const Value& powers = *reductions[1]->inputs[0];
  attention.powers = powers.producer;
  attention.total = reductions[1];

  const Expr power = formula_of(powers, logits, *reductions[0]->output(), attention.nodes);
  const Expr weight = formula_of(attention.weights(), powers, *attention.total->output(), attention.nodes);
  return power.op() == Op::Exp && combines_arguments(bare(power.operand(0)), Op::Sub) &&
         is_share_or_zero(weight, index_variables("%i", attention.weights().shape()).back()->name);
}

Index operand_index(const Node& product, size_t operand, const Expr& batch, const Expr& line, const Expr& place) {
  const Shape batches = without_last(product.output()->shape(), 2);
  Index index =
      ops::broadcast_index(unflatten(batch, batches), without_last(product.inputs[operand]->shape(), 2), batches);
  const bool is_transposed = operand == 1 && ops::transposes_b(product);
  index.insert(index.end(), {is_transposed ? place : line, is_transposed ? line : place});
  return index;
}

}  // namespace

std::optional<Attention> Attention::starting_at(const Node& node, const Site& site) {
  Attention attention{.scoring = &node};
  if (!node.is(ops::kMatMul) || !is_plain_product(node, site) || !gather_nodes(attention, site) ||
      !find_softmax(attention))
    return std::nullopt;

  const Shape& products = node.output()->shape();
  const Shape& result = attention.mixing->output()->shape();
  const Expr& depth = attention.queries().shape().back();
  if (!depth.is_constant() || !result.back().is_constant() || result.end()[-2] != products.end()[-2] ||
      without_last(result, 1) != without_last(attention.weights().shape(), 1) ||
      attention.logits->shape().back() != products.back())
    return std::nullopt;
  attention.batches = product(without_last(products, 2));
  attention.rows = products.end()[-2];
  attention.columns = products.back();
  attention.depth = depth.value();
  attention.width = result.back().value();
  return attention;
}

Index Attention::query_index(const Expr& batch, const Expr& row, const Expr& deep) const {
  return operand_index(*scoring, 0, batch, row, deep);
}

Index Attention::key_index(const Expr& batch, const Expr& column, const Expr& deep) const {
  return operand_index(*scoring, 1, batch, deep, column);
}

Index Attention::value_index(const Expr& batch, const Expr& column, const Expr& across) const {
  return operand_index(*mixing, 1, batch, column, across);
}

Index Attention::index_in(const Value& value, const Expr& batch, const Expr& row, const Expr& place) const {
  const Shape& shape = value.shape();
  Index index = shape.size() >= 2 && shape.end()[-2] == rows ? unflatten(batch, without_last(shape, 2))
                                                             : unflatten(batch * rows + row, without_last(shape, 1));
  if (index.size() + 1 < shape.size()) index.push_back(row);
  index.push_back(place);
  return index;
}

}  // namespace eaves
