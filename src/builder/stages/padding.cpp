// A node stays as it is wherever that is right, and so keeps its fast kernels. Any other is rebuilt from its
// expression, with counts loaded from memory, and with all that lies outside the true shapes switched off.
#include "builder/stages/padding.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/fail.h"
#include "ops/indexed.h"
#include "ops/ordering.h"
#include "ops/selection.h"

namespace eaves::builder {
namespace {

using Values = std::vector<Value*>;

bool mentions_any(const Expr& expr, const Counts& counts) {
  bool found = false;
  visit(expr, [&](const Expr& part) { found |= part.op() == Op::Symbol && counts.contains(part->name); });
  return found;
}

/// A bound on a size from above or else from below.
Expr extreme(const Expr& size, bool above, const Counts& counts) {
  if (!mentions_any(size, counts)) return size;
  const auto of = [&](size_t operand, bool same_way = true) {
    return extreme(size.operand(operand), above == same_way, counts);
  };
  const auto is_positive = [&](size_t operand) { return size.operand(operand)->range.min >= 0; };
  switch (size.op()) {
    case Op::Symbol: return above ? counts.at(size->name).bound : Expr(0);
    case Op::Add:
    case Op::Min:
    case Op::Max: return binary(size.op(), of(0), of(1));
    case Op::Select: return above ? max(of(1), of(2)) : min(of(1), of(2));
    case Op::Mul:
      if (size.operand(1).is_constant()) return of(0, is_positive(1)) * size.operand(1);
      if (is_positive(0) && is_positive(1)) return max(of(0), 0) * max(of(1), 0);
      break;
    case Op::FloorDiv:
      if (is_positive(1) && !mentions_any(size.operand(1), counts)) return floor_div(of(0), size.operand(1));
      break;
    default: break;
  }
  if (!size->range.within(-kMaxSize, kMaxSize - 1)) throw CannotPad();
  return above ? size->range.max : size->range.min;
}

/// Writes an expression of index variables, counts and loads from `tensors` as a formula for ops::indexed.
class Formula {
 public:
  Formula(ops::Reader& at, const Values& tensors, const Counts& counts) : at_(at), tensors_(tensors), counts_(counts) {}

  /// Lets `arguments` stand for `variables`, and counts only those within `extents` as inside.
  void run_over(const Index& variables, const Index& arguments, const Shape& extents) {
    for (size_t axis = 0; axis < variables.size(); ++axis) {
      if (mentions_any(extents[axis], counts_)) inside_ = inside_ & less(arguments[axis], of(extents[axis]));
      if (!variables[axis].is_constant()) done_[variables[axis]] = arguments[axis];
    }
  }

  Expr inside_or(const Expr& element, const Expr& otherwise) { return select(inside_, of(element), otherwise); }

 private:
  Expr of(const Expr& part) {
    if (const auto known = done_.find(part); known != done_.end()) return known->second;
    if (part.op() == Op::Symbol && counts_.contains(part->name))
      return clamp(at_(counts_.at(part->name).value, {}), 0, part->range.max);
    std::vector<Expr> inner;
    for (const Expr& operand : part->operands) inner.push_back(of(operand));
    if (part.op() == Op::Load)
      return done_[part] = at_(tensors_[part->slot], {inner.begin() + 1, inner.end()}, inner[0] & inside_);
    return done_[part] =
               part.op() == Op::Require ? required(inner[0] | !inside_, inner[1]) : with_operands(*part, inner);
  }

  ops::Reader& at_;
  const Values& tensors_;
  const Counts& counts_;
  Expr inside_ = Expr::boolean(true);
  std::unordered_map<Expr, Expr, ExprHash> done_;
};

/// A padded tensor of `element`, an expression of `index`, with `filler` outside `shape`.
Value* tabulate(Graph& graph, const Shape& shape, const Index& index, const Expr& element, const Expr& filler,
                const Values& tensors, const Counts& counts) {
  return ops::indexed(graph, padded_shape(shape, counts), [&](ops::Reader& at, const Index& i) {
    Formula formula(at, tensors, counts);
    formula.run_over(index, i, shape);
    return formula.inside_or(element, filler);
  });
}

/// Takes a node's expression apart. Each reduction becomes a further tensor of the result's shape.
class Meaning final : private Operands {
 public:
  explicit Meaning(const Node& node)
      : node_(node), shape_(node.output()->shape()), index_(index_variables("%i", shape_)) {
    element_ = node.primitive->element(node, index_, *this);
  }

  /// Whether it is the same for all counts, and cannot fail on what the padding holds.
  bool ignores(const Counts& counts) const {
    const auto is_plain = [&](const Expr& expr) {
      bool can_fail = false;
      visit(expr, [&](const Expr& part) { can_fail |= part.op() == Op::Require && part.operand(0)->reads_data; });
      return !can_fail && !mentions_any(expr, counts);
    };
    return is_plain(element_) && std::ranges::all_of(loops_, [&](const Loop& loop) {
             return is_plain(loop.body) && std::ranges::all_of(loop.extents, is_plain);
           });
  }

  Value* rebuild(Graph& graph, Values tensors, const Counts& counts) const {
    for (const Loop& loop : loops_) {
      const auto term = [&](ops::Reader& at, const Index& i, const Index& k) {
        Formula formula(at, tensors, counts);
        formula.run_over(index_, i, shape_);
        formula.run_over(loop.variables, k, loop.extents);
        return formula.inside_or(loop.body, identity_of(loop.combiner, loop.body.dtype()));
      };
      tensors.push_back(ops::indexed_reduce(graph, padded_shape(shape_, counts), loop.combiner,
                                            padded_shape(loop.extents, counts), term));
    }
    return tabulate(graph, shape_, index_, element_, Expr::integer(element_.dtype(), 0), tensors, counts);
  }

 private:
  struct Loop {
    Op combiner;
    Shape extents;
    Index variables;
    Expr body;
  };

  Expr load(size_t operand, const Index& index, const Expr& guard) override {
    return Expr::load(static_cast<int>(operand), node_.inputs[operand]->dtype(), index, guard);
  }

  Expr reduce(Op combiner, const Shape& extents, const std::function<Expr(const Index&)>& body) override {
    const size_t earlier = loops_.size();
    const Index variables = index_variables("%k", extents);
    const Expr term = body(variables);
    if (loops_.size() != earlier) throw CannotPad();  // The inner one would need more axes than the result has.
    loops_.push_back({combiner, extents, variables, term});
    return Expr::load(static_cast<int>(node_.inputs.size() + earlier), term.dtype(), index_);
  }

  const Node& node_;
  Shape shape_;
  Index index_;
  std::vector<Loop> loops_;
  Expr element_;
};

/// The node itself on padded operands, if that gives results of the padded shapes. Each size among its attributes is
/// at its most.
std::optional<Values> same_node(Graph& graph, const Node& node, const Values& operands, const Attributes& attributes,
                                const Counts& counts) {
  try {
    const Node* twin = graph.add_node(*node.primitive, operands, attributes);
    const auto assumption = node.primitive->assumption;
    const auto is_padded = [&](const Value* result, const Value* original) {
      return result->shape() == padded_shape(original->shape(), counts);
    };
    if ((assumption == nullptr || always(assumption(*twin))) &&
        std::ranges::equal(twin->outputs, node.outputs, is_padded))
      return twin->outputs;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::BadInput) throw;
  }
  return std::nullopt;
}

std::optional<Values> at_the_bounds(Graph& graph, const Node& node, const Values& operands, const Counts& counts) {
  Substitution bounds;
  for (const auto& [name, count] : counts) bounds[name] = count.bound;
  for (size_t i = 0; i < operands.size(); ++i)
    if (operands[i]->shape() != substitute(node.inputs[i]->shape(), bounds)) return std::nullopt;
  return same_node(graph, node, operands, substitute(node.attributes, bounds), counts);
}

/// An operand, and a value that its padding can hold without changing the true results.
struct Neutral {
  size_t operand;
  Expr filler;
};

/// Sorting and selecting have no expression to switch off, but pass over what loses against any true element.
std::optional<Neutral> neutral_for(const Node& node) {
  if (node.is(ops::kTruePositions)) return Neutral{0, Expr::boolean(false)};
  if (node.is(ops::kSuppressOverlaps)) return Neutral{1, Expr::real(DType::Float32, NAN)};
  if (node.is(ops::kCumulate)) return Neutral{0, Expr::integer(node.output()->dtype(), 0)};
  if (!node.is(ops::kTopK)) return std::nullopt;
  const DType dtype = node.inputs[0]->dtype();
  if (node.attributes.get<int64_t>("largest") != 0) return Neutral{0, identity_of(Op::Max, dtype)};
  return Neutral{0, is_float(dtype) ? Expr::real(dtype, NAN) : identity_of(Op::Min, dtype)};
}

std::optional<Values> with_neutral_padding(Graph& graph, const Node& node, Values operands, const Neutral& neutral,
                                           const Counts& counts) {
  const Value& original = *node.inputs[neutral.operand];
  const Index index = index_variables("%i", original.shape());
  Value*& filled = operands[neutral.operand];
  filled = tabulate(graph, original.shape(), index, Expr::load(0, original.dtype(), index), neutral.filler, {filled},
                    counts);
  Attributes attributes = node.attributes;
  for (const auto& [name, attribute] : node.attributes)
    if (const auto* size = std::get_if<Expr>(&attribute)) attributes.set(name, padded_size(*size, counts));
  return same_node(graph, node, operands, attributes, counts);
}

}  // namespace

Expr padded_size(const Expr& size, const Counts& counts) {
  if (!mentions_any(size, counts)) return size;
  Expr most = max(extreme(size, true, counts), 0);
  if (most->range.min >= kMaxSize) throw CannotPad();
  return most;
}

Shape padded_shape(const Shape& shape, const Counts& counts) {
  Shape padded;
  for (const Expr& size : shape) padded.push_back(padded_size(size, counts));
  return padded;
}

std::optional<Values> padded_results(Graph& graph, const Node& node, Values operands, const Counts& counts) {
  if (const auto neutral = neutral_for(node))
    if (auto results = with_neutral_padding(graph, node, operands, *neutral, counts)) return results;
  if (node.primitive->element == nullptr) return std::nullopt;

  const Meaning meaning(node);
  if (meaning.ignores(counts))
    if (auto results = at_the_bounds(graph, node, operands, counts)) return results;
  return Values{meaning.rebuild(graph, std::move(operands), counts)};
}

Value* compacted(Graph& graph, Value* padded, const Shape& shape, const Counts& counts) {
  const auto outermost = std::ranges::find_if(shape, [](const Expr& size) { return size != 1; });
  if (outermost == shape.end() ||
      std::none_of(outermost + 1, shape.end(), [&](const Expr& size) { return mentions_any(size, counts); }))
    return padded;
  const Shape flat{product(shape)};
  const Index position = index_variables("%i", flat);
  const Expr element = Expr::load(0, padded->dtype(), unflatten(position[0], shape));
  return tabulate(graph, flat, position, element, Expr::integer(padded->dtype(), 0), {padded}, counts);
}

}  // namespace eaves::builder
