#include "formats/tensorflow/lowering/scope.h"

#include "base/ceilings.h"
#include "formats/tensorflow/lowering/call.h"
#include "formats/tensorflow/lowering/loops.h"
#include "formats/tensorflow/lowering/regions.h"
#include "model/prune.h"

namespace eaves::tensorflow {
namespace {

constexpr int kMaxDepth = 300;
/// A loop's body is lowered several times, so the work grows exponentially with this.
constexpr int kMaxLoops = 8;

bool is_call(const model::Node& node) {
  return is_one_of(node.op, {"PartitionedCall", "StatefulPartitionedCall", "TRTEngineOp"});
}

bool is_functional(const model::Node& node) {
  return is_one_of(node.op, {"If", "StatelessIf", "While", "StatelessWhile", "Case", "StatelessCase"});
}

bool changes_variable(const model::Node& node) {
  return node.op.starts_with("Assign") || node.op.starts_with("ResourceScatter") ||
         node.op == "ResourceStridedSliceAssign";
}

/// No tensor shows such a change, so leaving it out would go unnoticed.
[[noreturn]] void refuse_change(const model::Node& node) {
  fail(ErrorKind::Unsupported,
       "{} changes a variable, but an engine keeps no state; export the state as an input and an output",
       model::describe(node));
}

/// Counts how deep calls nest, which would otherwise end when the stack does.
class Descent {
 public:
  explicit Descent(int& depth) : depth_(depth) {
    require(depth < kMaxDepth, "functions and loops nest more than {} deep; no function may call itself", kMaxDepth);
    ++depth_;
  }
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;
  ~Descent() { --depth_; }

 private:
  int& depth_;
};

}  // namespace

bool is_structural(const model::Node& node) {
  return is_call(node) || is_functional(node) ||
         is_one_of(plain_op(node), {"Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond", "Placeholder"});
}

std::vector<std::string_view> callees_of(const model::Node& node) {
  std::vector<std::string_view> callees;
  if (!is_call(node) && !is_functional(node)) return callees;
  for (const char* name : {"f", "segment_func", "segment_funcdef_name", "cond", "body", "then_branch", "else_branch"})
    if (const auto* callee = attribute_of<std::string>(node, name); callee != nullptr && !callee->empty())
      callees.emplace_back(*callee);
  if (const auto* branches = attribute_of<std::vector<std::string>>(node, "branches"))
    callees.assign(branches->begin(), branches->end());
  return callees;
}

Library::Library(const Model& model) {
  for (const model::Function& function : model.functions) functions_.emplace(function.name, &function);
}

const model::Function* Library::find(std::string_view function) const {
  const auto found = functions_.find(function);
  return found != functions_.end() ? found->second : nullptr;
}

Body& Library::body_of(const model::Graph& graph) { return bodies_.try_emplace(&graph, graph).first->second; }

const Sources& Library::origin_of(const model::Node& node) {
  Sources& origin = origins_[&node];
  if (origin.empty()) origin = {std::make_shared<SourceNode>(SourceNode{node.name, node.op})};
  return origin;
}

void Library::note_change(const Value* variable, const model::Node& by) {
  if (variable == nullptr || !variable->constant || read_.contains(variable->constant->data())) refuse_change(by);
  changed_[variable->constant->data()] = &by;
}

void Library::note_read(const Value* variable) {
  if (!variable->constant) return;
  if (const auto found = changed_.find(variable->constant->data()); found != changed_.end())
    refuse_change(*found->second);
  read_.insert(variable->constant->data());
}

Value* Scope::tensor(std::string_view name) {
  const Reference reference(name);
  if (const auto given = parameters_.find(reference.node); given != parameters_.end()) return given->second;
  const Descent descent(library_->depth);
  const model::Node& node = body_->producer(name);
  lower_with_operands(node);

  const Operator* entry = reference.result.empty() ? nullptr : find_operator(node.op);
  const size_t port = reference.port + (entry != nullptr ? entry->position_of(reference.result) : 0);
  Results& results = lowered_.at(&node);
  if (entry != nullptr && entry->names.empty() && results.size() > 1)
    fail(ErrorKind::Unsupported,
         "a function reads a result of {} by name, and their order is unknown; freeze the graph",
         model::describe(node));
  if (const auto called = invocations_.find(&node); called != invocations_.end() && port < results.size())
    results[port] = called->second.scope->tensor(called->second.function->body.outputs[port].name);
  if (port >= results.size() || results[port] == nullptr)
    fail(ErrorKind::Unsupported, "eaves does not compute result {} of {}", port, model::describe(node));
  return results[port];
}

Results Scope::results(const model::Node& node) {
  lower_with_operands(node);
  if (invocations_.contains(&node))
    for (size_t port = 0; port < lowered_.at(&node).size(); ++port) tensor(text("{}:{}", node.name, port));
  return lowered_.at(&node);
}

/// Networks are too deep for recursion.
void Scope::lower_with_operands(const model::Node& root) {
  for (std::vector<const model::Node*> pending{&root}; !pending.empty();) {
    const model::Node& node = *pending.back();
    const size_t before = pending.size();
    try {
      if (!lowered_.contains(&node)) {
        under_way_.insert(&node);
        const std::vector<std::string_view> needed = needs(node);
        for (size_t i = needed.size(); i-- > 0;) {
          if (parameters_.contains(Reference(needed[i]).node)) continue;
          const model::Node* producer = &body_->producer(needed[i]);
          require(!under_way_.contains(producer), "it depends on its own result, outside any loop");
          if (!lowered_.contains(producer)) pending.push_back(producer);
        }
        if (pending.size() > before) continue;
        check_node_count(++library_->nodes_lowered, kMostNodesLowered);
        lowered_[&node] = lower(node);
        under_way_.erase(&node);
      }
    } catch (const Error& error) {
      if (std::string_view(error.what()).starts_with("node '")) throw;
      fail(error.kind(), "{}: {}", model::describe(node), error.what());
    }
    pending.pop_back();
  }
}

bool Scope::comes_from_outside(const model::Node& node) const {
  if (outer_ == nullptr) return false;
  if (plain_op(node) == "Switch") return body_->predicate_of(node) == predicate_;
  return plain_op(node) == "Enter" && predicate_.empty();
}

/// The tensors of this scope that a node is sure to read, as far as that is known yet.
std::vector<std::string_view> Scope::needs(const model::Node& node) {
  if (comes_from_outside(node)) return {};
  if (plain_op(node) == "Exit") {
    std::vector<std::string_view> firsts;
    for (const LoopVariable& variable : body_->frame_of(node).first->variables)
      firsts.emplace_back(variable.enter->inputs[0]);
    return firsts;
  }
  if (plain_op(node) == "Merge") {
    const Conditional& conditional = body_->conditional_of(node);
    if (!lowered_.contains(&body_->producer(conditional.predicate))) return {conditional.predicate};
    const Value* predicate = tensor(conditional.predicate);
    if (!predicate->constant || predicate->type != TensorType{DType::Bool, {}}) return {};
    return {*predicate->constant->data<uint8_t>() != 0 ? conditional.if_true : conditional.if_false};
  }
  if (!is_structural(node) && find_operator(node.op) == nullptr && library_->find(node.op) == nullptr) return {};
  const size_t count = std::min(count_operands(node), plain_op(node) == "Switch" ? 1 : SIZE_MAX);
  return {node.inputs.begin(), node.inputs.begin() + static_cast<ptrdiff_t>(count)};
}

Results Scope::operands(const model::Node& node) {
  Results values;
  for (const std::string_view name : needs(node)) values.push_back(tensor(name));
  site_->graph().set_origin(library_->origin_of(node));
  return values;
}

Value* Scope::from_outside(std::string_view name) {
  Value* value = outer_->tensor(name);
  return outer_->site_ == site_ ? value : site_->capture(value);
}

Scope Scope::nested(Site& site) {
  Scope inner(*library_, *body_, site);
  inner.outer_ = this;
  inner.loop_depth_ = loop_depth_;
  return inner;
}

Results Scope::lower(const model::Node& node) {
  for (const std::string& input : std::span(node.inputs).subspan(count_operands(node)))
    if (const model::Node* earlier = body_->find(Reference(input).node);
        earlier != nullptr && changes_variable(*earlier))
      note_change(*earlier);
  const std::string_view op = plain_op(node);
  if (op == "Merge") return lower_merge(node);
  if (op == "Exit") return lower_exit(node);
  if (op == "Placeholder") {
    require(outer_ != nullptr, "it needs a value, but is no input of the signature");
    return {from_outside(node.name)};
  }
  if (is_one_of(op, {"Switch", "Enter", "NextIteration", "LoopCond"})) {
    // Only the branch that is taken asks for a Switch's result.
    require(count_operands(node) > 0, "it has no input");
    return Results(op == "Switch" ? 2 : 1,
                   comes_from_outside(node) ? from_outside(node.inputs[0]) : tensor(node.inputs[0]));
  }
  if (is_functional(node)) return lower_functional(node);
  if (!is_call(node) && library_->find(node.op) == nullptr) return lower_operator(node);

  const std::vector<std::string_view> callees =
      is_call(node) ? callees_of(node) : std::vector<std::string_view>{node.op};
  if (node.op == "TRTEngineOp" && (callees.empty() || library_->find(callees[0]) == nullptr))
    fail(ErrorKind::BadInput,
         "TF-TRT has converted this graph, and left only a TensorRT plan of this part; give the "
         "model as it was before");
  require(!callees.empty(), "it names no function");
  const Invocation& invocation = invocations_[&node] = invoke(callees[0], *site_, operands(node), loop_depth_);
  return Results(invocation.function->body.outputs.size());
}

void Scope::note_change(const model::Node& node) {
  const auto given = parameters_.find(node.inputs.empty() ? "" : Reference(node.inputs[0]).node);
  library_->note_change(given != parameters_.end() ? given->second : nullptr, node);
}

Results Scope::lower_operator(const model::Node& node) {
  const Operator* entry = find_operator(node.op);
  if (entry == nullptr) fail(ErrorKind::Unsupported, "unknown operator");
  const Results inputs = operands(node);
  if (!inputs.empty() && (node.op == "ReadVariableOp" || node.op.starts_with("ResourceGather")))
    library_->note_read(inputs[0]);
  const Call call(*site_, node, inputs);
  if (std::optional<Results> numbers = lower_as_complex(call, *entry)) return *std::move(numbers);
  Results results = entry->lower(call);
  const bool is_known =
      std::ranges::all_of(inputs, [&](const Value* input) { return is_settled(input) || site_->list_of(input); });
  for (size_t port = 0; port < results.size(); ++port) {
    Value*& result = results[port];
    if (result == nullptr) continue;
    if (is_known || is_settled(result)) result = site_->settled(result);
    if (result->name.empty()) result->name = port == 0 ? node.name : text("{}:{}", node.name, port);
  }
  return results;
}

Results Scope::lower_merge(const model::Node& merge) {
  const Conditional& conditional = body_->conditional_of(merge);
  const auto branch = [&](std::string_view result) -> Branch {
    return [this, &conditional, result](Site& site) -> Results {
      if (&site == site_) return {tensor(result)};
      Scope inner = nested(site);
      inner.predicate_ = conditional.predicate;
      return {inner.tensor(result)};
    };
  };
  return lower_if(*site_, library_->origin_of(merge), truth_of(*site_, tensor(conditional.predicate)),
                  branch(conditional.if_true), branch(conditional.if_false));
}

Results Scope::lower_exit(const model::Node& exit) {
  const auto [frame, position] = body_->frame_of(exit);
  if (!loops_.contains(frame)) {
    const auto step = [this, frame](std::vector<std::string_view> wanted) -> Step {
      return [this, frame, wanted = std::move(wanted)](Site& site, const Results& state) {
        Scope inner = nested(site);
        inner.loop_depth_ = depth_in_loop();
        for (size_t i = 0; i < state.size(); ++i) inner.bind(*frame->variables[i].merge, {state[i]});
        Results results;
        for (const std::string_view name : wanted) results.push_back(inner.tensor(name));
        return results;
      };
    };
    std::vector<std::string_view> nexts;
    for (const LoopVariable& variable : frame->variables) nexts.emplace_back(variable.next->name);
    loops_[frame] = lower_while(*site_, library_->origin_of(*frame->condition), operands(exit),
                                step({frame->condition->name}), step(nexts), [this] { return may_unroll(); });
  }
  return {loops_[frame][position]};
}

Results Scope::lower_functional(const model::Node& node) {
  const Sources& origin = library_->origin_of(node);
  const std::vector<std::string_view> callees = callees_of(node);
  const Results inputs = operands(node);
  require(!inputs.empty() && (node.op.ends_with("Case") ? !callees.empty() : callees.size() == 2),
          "it lacks an input or a function");
  if (node.op.ends_with("While")) {
    const auto step = [&](std::string_view function) -> Step {
      return
          [this, function](Site& site, const Results& state) { return call(function, site, state, depth_in_loop()); };
    };
    return lower_while(*site_, origin, inputs, step(callees[0]), step(callees[1]), [this] { return may_unroll(); });
  }

  // A Case is a chain of conditionals, whose last branch also serves any index out of range.
  const std::function<Results(Site&, size_t, const Results&)> choose = [&](Site& around, size_t first,
                                                                           const Results& given) {
    const Descent descent(library_->depth);
    const auto passed = [&](Site& site) {
      Results inside = given;
      if (&site != &around)
        for (Value*& value : inside) value = site.capture(value);
      return inside;
    };
    const auto taken = [&](Site& site) {
      const Results inside = passed(site);
      return call(callees[first], site, {inside.begin() + 1, inside.end()}, loop_depth_);
    };
    if (first + 1 == callees.size()) return taken(around);
    around.graph().set_origin(origin);
    Value* test = around.tensor(given[0]);
    if (node.op.ends_with("Case"))
      test = around.settled(ops::map(around.graph(), [&](const Expr& index) { return equal(index, first); }, test));
    return lower_if(around, origin, truth_of(around, test), taken,
                    [&](Site& site) { return choose(site, first + 1, passed(site)); });
  };
  return choose(*site_, 0, inputs);
}

Scope::Invocation Scope::invoke(std::string_view function, Site& site, const Results& arguments, int loop_depth) {
  const model::Function* callee = library_->find(function);
  require(callee != nullptr, "it calls the function '{}', which the file lacks", function);
  const model::Graph& graph = callee->body;
  require(arguments.size() == graph.inputs.size(), "it gives {} values to the function '{}', which takes {}",
          arguments.size(), function, graph.inputs.size());
  auto scope = std::make_unique<Scope>(*library_, library_->body_of(graph), site);
  scope->loop_depth_ = loop_depth;
  for (size_t i = 0; i < arguments.size(); ++i) scope->parameters_[graph.inputs[i].name] = arguments[i];
  for (const model::Node& node : graph.nodes)
    if (changes_variable(node)) scope->note_change(node);
  return {callee, std::move(scope)};
}

Results Scope::call(std::string_view function, Site& site, const Results& arguments, int loop_depth) {
  const Invocation invocation = invoke(function, site, arguments, loop_depth);
  Results results;
  for (const model::Declaration& output : invocation.function->body.outputs)
    results.push_back(invocation.scope->tensor(output.name));
  return results;
}

int Scope::depth_in_loop() const {
  require(loop_depth_ < kMaxLoops, "loops nest more than {} deep", kMaxLoops);
  return loop_depth_ + 1;
}

bool Scope::may_unroll() const { return library_->nodes_lowered < kMostNodesUnrolled; }

}  // namespace eaves::tensorflow
