#include <algorithm>

#include "formats/onnx/lowering/branch_counts.h"
#include "formats/onnx/lowering/captures.h"
#include "formats/onnx/lowering/idioms.h"
#include "formats/onnx/lowering/subgraphs.h"
#include "ops/control_flow.h"
#include "ops/data_sizes.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace eaves::onnx {
namespace {

const model::Graph& branch_of(const Call& call, bool taken) {
  const model::Graph& branch = call.subgraph(taken ? "then_branch" : "else_branch");
  require_signature(branch, 0, call.node().outputs.size());
  return branch;
}

/// A branch as a region, still without outputs.
struct Branch {
  Graph region;
  Results results;
  /// Why it does not fit the shapes at hand, which is no fault if no request takes it.
  std::optional<Error> misfit;

  Branch(const Call& call, bool taken, const Captures& captures) {
    Scope scope = call.scope().nested(region);
    Results inputs;
    for (const Value* argument : captures.arguments())
      inputs.push_back(region.add_input(argument->name, argument->type));
    captures.bind(scope, inputs);
    const model::Graph& source = branch_of(call, taken);
    try {
      results = scope.lower(source);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::BadInput || scope.met_malformed_node()) throw;
      misfit = error;
    }
  }
};

/// One result of an If, as each branch gives it.
struct Alternatives {
  std::string name;
  Value* yes;
  Value* no;
};

/// The tensors in which the branches give one result: more than one pair for a sequence.
std::vector<std::pair<Value*, Value*>> pairs_of(const Call& call, Value* a, Value* b, std::string_view name) {
  const Collection* first = call.scope().collection_of(a);
  const Collection* second = call.scope().collection_of(b);
  if (first == nullptr && second == nullptr) return {{a, b}};
  if (first == nullptr || second == nullptr || first->is_absent != second->is_absent ||
      first->items.size() != second->items.size() || first->stack != nullptr || second->stack != nullptr)
    call.scope().give_up_region(text("the number of tensors in '{}'", name));
  std::vector<std::pair<Value*, Value*>> pairs;
  for (size_t i = 0; i < first->items.size(); ++i) pairs.emplace_back(first->items[i], second->items[i]);
  return pairs;
}

/// The shape that a result has outside.
Shape shape_of(const Call& call, Value* condition, const Alternatives& result) {
  Shape shape = result.yes->shape();
  if (shape == result.no->shape()) return shape;
  const Expr taken = cast(DType::Bool, call.scope().elements_of(condition).front());
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = select(taken, shape[axis], result.no->shape()[axis]);
  return shape;
}

/// Where the shapes differ, a vector with room for the other branch's tensor too.
Value* padded(Graph& graph, Value* tensor, const Alternatives& result) {
  if (result.yes->shape() == result.no->shape()) return tensor;
  const Expr count = product(tensor->shape());
  const Expr room = max(product(result.yes->shape()), product(result.no->shape()));
  return ops::pad(graph, reshaped(graph, tensor, {count}), {0}, {room - count}, ops::PadMode::Constant,
                  scalar_of(graph, Expr::integer(tensor->dtype(), 0)));
}

Value* unpadded(Graph& graph, Value* tensor, const Shape& shape) {
  return tensor->shape() == shape ? tensor : reshaped(graph, section(graph, tensor, 0, 0, product(shape)), shape);
}

Results join_in_one_if(const Call& call, Value* condition, const Results& arguments, Graph& yes, Graph& no,
                       const std::vector<Alternatives>& results) {
  std::vector<Shape> shapes;
  for (const Alternatives& result : results) {
    shapes.push_back(shape_of(call, condition, result));
    yes.add_output(result.name, padded(yes, result.yes, result));
    no.add_output(result.name, padded(no, result.no, result));
  }
  yes.tidy();
  no.tidy();
  Results tensors = ops::if_else(call.graph(), condition, arguments, std::move(yes), std::move(no))->outputs;
  for (size_t i = 0; i < tensors.size(); ++i) tensors[i] = unpadded(call.graph(), tensors[i], shapes[i]);
  return tensors;
}

Results join_pieces(const Call& call, Value* condition, const Results& arguments, Graph& yes, Graph& no,
                    const std::vector<Alternatives>& results) {
  Graph& graph = call.graph();
  for (const Alternatives& result : results) {
    yes.add_output(result.name, result.yes);
    no.add_output(result.name, result.no);
  }
  yes.tidy();
  no.tidy();
  const Results if_yes = run_in_pieces(graph, condition, yes, arguments);
  const Results if_no =
      run_in_pieces(graph, ops::map(graph, [](const Expr& x) { return !x; }, condition), no, arguments);
  Results tensors;
  for (size_t i = 0; i < results.size(); ++i) {
    const Alternatives result{results[i].name, if_yes[i], if_no[i]};
    const auto choose = [](const Expr& taken, const Expr& a, const Expr& b) { return select(taken, a, b); };
    Value* chosen =
        ops::map(graph, choose, condition, padded(graph, result.yes, result), padded(graph, result.no, result));
    tensors.push_back(unpadded(graph, chosen, shape_of(call, condition, result)));
  }
  return tensors;
}

Results lower_as_regions(const Call& call, Value* condition) {
  const Captures captures(call);
  Branch yes(call, true, captures);
  Branch no(call, false, captures);
  if (yes.misfit && no.misfit) throw Error(*yes.misfit);
  if (yes.misfit || no.misfit)
    call.scope().give_up_region(text("whether it fails ({})", (yes.misfit ? yes.misfit : no.misfit)->what()));

  const bool is_cut = need_cutting(yes.region, no.region);
  std::vector<Alternatives> alternatives;
  std::vector<std::optional<Collection>> collections;
  for (size_t i = 0; i < yes.results.size(); ++i) {
    const std::string& name = call.node().outputs[i];
    for (const auto& [a, b] : pairs_of(call, yes.results[i], no.results[i], name)) {
      require(a->dtype() == b->dtype(), "'{}' differs between its branches: {} and {}", name, to_string(a->type),
              to_string(b->type));
      if (a->rank() != b->rank()) call.scope().give_up_region(text("the rank of '{}'", name));
      if (!is_cut && (ops::is_sized_within(yes.region, a->shape()) || ops::is_sized_within(no.region, b->shape())))
        call.scope().give_up_region(text("the shape of '{}'", name));
      alternatives.push_back({name, a, b});
    }
    const Collection* collection = call.scope().collection_of(yes.results[i]);
    collections.push_back(collection != nullptr ? std::optional(*collection) : std::nullopt);
  }
  const auto join = is_cut ? join_pieces : join_in_one_if;
  const Results tensors = join(call, condition, captures.arguments(), yes.region, no.region, alternatives);

  auto next_tensor = [&, position = size_t{0}]() mutable { return tensors[position++]; };
  Results results;
  for (std::optional<Collection>& collection : collections) {
    if (collection) std::ranges::generate(collection->items, std::ref(next_tensor));
    results.push_back(collection ? call.scope().collect(*collection) : next_tensor());
  }
  return results;
}

Results lower_if(const Call& call) {
  Scope& scope = call.scope();
  Value* condition = single(call, call.graph(), call.input("cond"), DType::Bool, "input 'cond'");
  std::optional<int64_t> taken = known_constant(*condition);
  try {
    if (!taken) return lower_as_regions(call, condition);
  } catch (const NeedsInlining& cause) {
    taken = scope.settle(condition, cause);
  }
  return scope.nested(call.graph()).lower(branch_of(call, *taken != 0));
}

}  // namespace

std::vector<Operator> if_operators() {
  return {
      {"If", 1, "cond", "then_branch else_branch", lower_if},
  };
}

}  // namespace eaves::onnx
