#include "ops/control_flow.h"

#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "formats/onnx/lowering/scope.h"
#include "model/prune.h"
#include "ops/compose.h"
#include "ops/elementwise.h"

namespace eaves::onnx {
namespace {

/// The tensors that a node's subgraphs take from outside, which a region can only get as inputs.
class Captures {
 public:
  explicit Captures(const Call& call) {
    for (std::string& name : model::tensors_read({.attributes = call.node().attributes})) {
      Value* value = call.scope().find(name);
      // Shape arithmetic must stay readable inside, so what is known is made there again.
      std::optional<std::vector<Expr>> elements;
      if (value != nullptr && !value->constant) elements = ops::known_elements(*value);
      if (value != nullptr && !value->constant && !elements) arguments_.push_back(value);
      captured_.push_back({std::move(name), value, std::move(elements)});
    }
  }

  /// The operands to pass, in the order of the inputs that bind() adds.
  const std::vector<Value*>& arguments() const { return arguments_; }

  void bind(Scope& region) const {
    for (const Captured& captured : captured_) region.bind(captured.name, inside(region.graph(), captured));
  }

 private:
  struct Captured {
    std::string name;
    Value* value;  ///< Null for a function's input that the caller left out.
    std::optional<std::vector<Expr>> elements;
  };

  static Value* inside(Graph& region, const Captured& captured) {
    const Value* value = captured.value;
    if (value == nullptr) return nullptr;
    if (value->constant) return region.add_constant(*value->constant, value->name);
    if (!captured.elements) return region.add_input(captured.name, value->type);
    return ops::sizes(region, value->dtype(), evaluate(value->shape(), {}), *captured.elements);
  }

  std::vector<Captured> captured_;
  std::vector<Value*> arguments_;
};

Value* scalar_input(const Call& call, std::string_view name, DType dtype) {
  Value* value = call.scalar(name);
  require(value != nullptr && value->dtype() == dtype, "its input '{}' must be a single {}, but is {}", name,
          to_string(dtype), to_string(call.input(name)->type));
  return value;
}

void require_outputs(const Call& call, const model::Graph& subgraph, size_t extra) {
  require(subgraph.outputs.size() == call.node().outputs.size() + extra, "its subgraph '{}' has {} outputs, not {}",
          subgraph.name, subgraph.outputs.size(), call.node().outputs.size() + extra);
}

const model::Graph& branch_of(const Call& call, bool taken) {
  const model::Graph& branch = call.subgraph(taken ? "then_branch" : "else_branch");
  require(branch.inputs.empty(), "its branch '{}' has inputs, but must read outer tensors by name", branch.name);
  require_outputs(call, branch, 0);
  return branch;
}

Graph lower_branch(const Call& call, const model::Graph& branch, const Captures& captures) {
  Graph region;
  Scope scope = call.scope().nested(region);
  captures.bind(scope);
  const Results results = scope.lower(branch);
  for (size_t i = 0; i < results.size(); ++i) region.add_output(branch.outputs[i].name, results[i]);
  region.tidy();
  return region;
}

/// A type that varies is invalid. A shape that varies is valid, but only known at run time.
void require_steady(const TensorType& a, const TensorType& b, std::string_view tensor, std::string_view between) {
  if (a == b) return;
  fail(a.dtype == b.dtype ? ErrorKind::Unsupported : ErrorKind::BadInput, "'{}' differs between {}: {} and {}", tensor,
       between, to_string(a), to_string(b));
}

Results lower_if(const Call& call) {
  Value* condition = scalar_input(call, "cond", DType::Bool);
  if (const auto known = ops::known_elements(*condition); known && known->front().is_constant())
    return call.scope().nested(call.graph()).lower(branch_of(call, always(known->front())));

  const Captures captures(call);
  Graph then_branch = lower_branch(call, branch_of(call, true), captures);
  Graph else_branch = lower_branch(call, branch_of(call, false), captures);
  for (size_t i = 0; i < call.node().outputs.size(); ++i) {
    require_steady(then_branch.outputs()[i].value->type, else_branch.outputs()[i].value->type, call.node().outputs[i],
                   "its branches");
  }
  return ops::if_else(call.graph(), condition, captures.arguments(), std::move(then_branch), std::move(else_branch))
      ->outputs;
}

/// Some exporters declare a body's iteration and condition with shape [1].
Value* as_declared(Graph& graph, Value* scalar, const model::Declaration& declaration) {
  return reshaped(graph, scalar, Shape(declaration.shape ? declaration.shape->size() : 0, 1));
}

// A body's inputs are the iteration, the condition and the carried values. Its outputs are the condition, the carried
// values, and then any to be stacked, which are not computed.
Graph lower_body(const Call& call, const Results& carried, const Captures& captures) {
  const model::Graph& body = call.subgraph("body");
  require(body.inputs.size() == carried.size() + 2 && body.outputs.size() > carried.size(),
          "its body has {} inputs and {} outputs, but {} carried values need {} and at least {}", body.inputs.size(),
          body.outputs.size(), carried.size(), carried.size() + 2, carried.size() + 1);
  require_outputs(call, body, 1);

  Graph region;
  Scope scope = call.scope().nested(region);
  Value* iteration = region.add_input(body.inputs[0].name, {DType::Int64, {}});
  Value* going = scalar_of(region, Expr::boolean(true));
  for (size_t i = 0; i < carried.size(); ++i)
    scope.bind(body.inputs[i + 2].name, region.add_input(body.inputs[i + 2].name, carried[i]->type));
  captures.bind(scope);
  scope.bind(body.inputs[0].name, as_declared(region, iteration, body.inputs[0]));
  scope.bind(body.inputs[1].name, as_declared(region, going, body.inputs[1]));

  const Results results = scope.lower(body);
  // A loop that is given no condition ignores its body's.
  region.add_output(body.outputs[0].name, call.has("cond") ? reshaped(region, results[0], {}) : going);
  for (size_t i = 0; i < carried.size(); ++i) {
    require_steady(carried[i]->type, results[i + 1]->type, body.inputs[i + 2].name, "its iterations");
    region.add_output(body.outputs[i + 1].name, results[i + 1]);
  }
  region.tidy();
  return region;
}

Results lower_loop(const Call& call) {
  Graph& graph = call.graph();
  require(call.has("M") || call.has("cond"), "it has neither a trip count nor a condition, and would never end");
  Value* trips = call.has("M") ? scalar_input(call, "M", DType::Int64) : scalar_of(graph, INT64_MAX);
  Value* condition = call.has("cond") ? scalar_input(call, "cond", DType::Bool) : scalar_of(graph, Expr::boolean(true));
  const Results carried(call.inputs().begin() + std::min<ptrdiff_t>(2, std::ssize(call.inputs())), call.inputs().end());
  for (const Value* value : carried) require(value != nullptr, "it leaves out the first value of a carried tensor");

  const Captures captures(call);
  Graph body = lower_body(call, carried, captures);
  if (carried.empty()) return {};
  return ops::loop(graph, trips, condition, carried, captures.arguments(), std::move(body))->outputs;
}

}  // namespace

std::vector<Operator> control_flow_operators() {
  return {
      {"If", 1, "cond", "then_branch else_branch", lower_if},
      {"Loop", 1, "M? cond? v_initial?*", "body", lower_loop},
  };
}

}  // namespace eaves::onnx
