// A GPU gives each result of a reduction to one block of threads. With few results of many terms, as in an instance
// norm over a large image, most of it would idle. So such a reduction takes two steps, the first with many results.
#include "passes/split_long_reductions.h"

#include <algorithm>
#include <unordered_set>

#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "passes/rewrite.h"

namespace eaves {
namespace {

/// Into how many parts the first step cuts each result's terms. Where it cuts an axis, it stops at kMostFactors.
constexpr int64_t kFewestParts = 8, kWantedParts = 64, kMostFactors = 512, kMostParts = 4096;
/// How many nodes back the terms are computed anew.
constexpr int kMostRecomputed = 4;

/// The largest number up to `most` that always divides a size.
int64_t factor_of(const Expr& size, int64_t most) {
  while (most > 1 && known_divisor(size) % most != 0) --most;
  return most;
}

Value* converted(Graph& graph, Value* value, DType dtype) {
  return value->dtype() == dtype ? value : ops::map(graph, [&](const Expr& x) { return cast(dtype, x); }, value);
}

/// Whether formulas take a total back to the shape of its terms, as a norm's do.
bool spreads_over(const Shape& shape, const Value* total, int depth = 6) {
  return depth > 0 && std::ranges::any_of(total->users, [&](const Node* user) {
           return user->has(Trait::Elementwise) &&
                  (user->output()->shape() == shape || spreads_over(shape, user->output(), depth - 1));
         });
}

/// Makes two of one axis, of which the outer has `factor` entries.
struct Cut {
  int64_t from_end, factor;

  /// Operands that are broadcast along the axis stay so.
  Value* of(Graph& graph, Value* value) const {
    if (factor == 1 || value->rank() < from_end) return value;
    Shape shape = value->shape();
    const auto axis = shape.end() - from_end;
    const int64_t outer = *axis == 1 ? 1 : factor;
    *axis = floor_div(*axis, outer);
    shape.insert(axis, outer);
    return ops::reshape(graph, value, shape);
  }
};

class Splitter {
 public:
  Splitter(Graph& graph, const Bindings& sizes) : graph_(graph), sizes_(sizes) {}

  Value* split(const Node& node) {
    if (!node.is(ops::kReduce) || !is_float(node.output()->dtype()) || !is_long(node)) return nullptr;
    const Shape& shape = node.inputs[0]->shape();
    const Dims& axes = ops::axes_of(node);

    // The outer axes wait for the second step. If they make too few parts, so does a factor of the next one.
    auto next = axes.begin();
    int64_t parts = 1;
    while (parts < kWantedParts && next + 1 != axes.end() && parts * evaluate(shape[*next], sizes_) <= kMostParts)
      parts *= evaluate(shape[*next++], sizes_);
    const Cut cut{std::ssize(shape) - *next, parts < kWantedParts ? factor_of(shape[*next], kMostFactors / parts) : 1};
    if (parts * cut.factor < kFewestParts) return nullptr;
    Dims inner(next, axes.end());
    Dims outer(axes.begin(), next);
    if (cut.factor > 1) {
      outer.push_back(*next);
      for (int64_t& axis : inner) ++axis;
    }

    // The parts are equally long, so the mean of their means is that of all.
    const ops::Reduction reduction = ops::reduction_of(node);
    const DType dtype = node.output()->dtype();
    Value* terms = converted(graph_, recomputed(node.inputs[0], cut, kMostRecomputed),
                             dtype == DType::Float64 ? dtype : DType::Float32);
    Value* total = ops::reduce(graph_, ops::reduce(graph_, terms, reduction, inner), reduction, outer);
    if (cut.factor > 1) total = ops::reshape(graph_, total, node.output()->shape());
    return *totals_.insert(converted(graph_, total, dtype)).first;
  }

 private:
  /// Terms along one axis mostly lie side by side, and a block reads those fast. An image's lie a pixel apart.
  bool is_long(const Node& node) const {
    const int64_t results = evaluate(product(node.output()->shape()), sizes_);
    const int64_t terms = evaluate(product(node.inputs[0]->shape()), sizes_) / std::max<int64_t>(results, 1);
    if (ops::axes_of(node).size() == 1) return terms >= 1 << 18 && results <= 64;
    // Whole, a norm is one kernel, and split it is five.
    const int64_t terms_for_each = spreads_over(node.inputs[0]->shape(), node.output()) ? 8192 : 512;
    return terms >= 1 << 14 && terms >= terms_for_each * results;
  }

  /// Whether it is a formula of an earlier total, as the distances from a mean are.
  bool follows_a_total(const Value* value, int depth) const {
    const Node* node = value->producer;
    return depth > 0 && node != nullptr && node->has(Trait::Elementwise) &&
           std::ranges::any_of(node->inputs, [&](Value* input) {
             return totals_.contains(input) || follows_a_total(input, depth - 1);
           });
  }

  /// The terms, cut. A formula that follows a total is needed again after this one. The first step gets a copy of it,
  /// which its kernel absorbs, so that the formula's result is never stored.
  Value* recomputed(Value* value, const Cut& cut, int depth) const {
    if (!follows_a_total(value, depth)) return cut.of(graph_, value);
    std::vector<Value*> inputs = value->producer->inputs;
    for (Value*& input : inputs) input = recomputed(input, cut, depth - 1);
    return passes::with_inputs(graph_, *value->producer, std::move(inputs));
  }

  Graph& graph_;
  const Bindings& sizes_;
  std::unordered_set<Value*> totals_;
};

}  // namespace

void split_long_reductions(Graph& graph, const Bindings& sizes) {
  Splitter splitter(graph, sizes);
  passes::rewrite(graph, [&](Graph& /*graph*/, const Node& node) { return splitter.split(node); });
}

}  // namespace eaves
