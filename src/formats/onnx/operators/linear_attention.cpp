// Attention as a recurrence: each head keeps a matrix [key width, value width], which every token decays and updates.
#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "formats/onnx/lowering/repeat.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace eaves::onnx {
namespace {

enum Operand : uint8_t { kQuery, kKey, kValue, kDecay, kBeta };

/// Axes 2 and 3 of the state, which is [batch, heads, key width, value width], and of one token's operands.
constexpr int64_t kRows = 2;
constexpr int64_t kColumns = 3;

/// Repeats each head of [batch, heads, ...] to give `heads` of them.
Value* with_heads(Graph& graph, Value* input, const Expr& heads) {
  const Shape& shape = input->shape();
  if (shape[1] == heads || shape[1] == 1) return input;
  const Expr group = exact_quotient(heads, shape[1], "number of heads");
  return ops::indexed(graph, with_axis(shape, 1, heads),
                      [&](Reader& at, const Index& i) { return at(input, with_axis(i, 1, floor_div(i[1], group))); });
}

/// The input `name`, which is [batch, time, heads * width], as float32 [time, batch, heads, rows, columns].
Value* tokens_of(const Call& call, std::string_view name, const Expr& heads, int64_t axis) {
  Graph& graph = call.graph();
  const Shape outer = part(call.input("query")->shape(), 0, 2);
  const Expr packed = call.floats_of_rank(name, 3)->shape()[2];
  const Shape head = with_axis({1, 1}, axis - kRows, exact_quotient(packed, heads, text("{}'s width", name)));
  Value* tokens = reshaped(graph, call.shaped(name, joined({outer, {packed}})), joined({outer, {heads}, head}));
  return converted(graph, with_axis_moved(graph, tokens, 1, 0), DType::Float32);
}

Value* contract_rows(Graph& graph, Value* vector, Value* state) {
  return ops::reduce(graph, ops::map(graph, std::multiplies(), vector, state), ops::Reduction::Sum, {kRows});
}

Outcome advance(const Call& call, Graph& graph, const Iteration& now) {
  const auto token = [&](Operand operand) { return ops::gather(graph, now.invariant[operand], now.number, 0); };
  Value* state = now.carried[0];
  Value* key = with_heads(graph, token(kKey), state->shape()[1]);
  Value* update = token(kValue);
  if (call.has("decay"))
    state = ops::map(
        graph, [](const Expr& s, const Expr& decay) { return s * unary(Op::Exp, decay); }, state, token(kDecay));
  if (call.has("beta")) {
    const auto correction = [](const Expr& beta, const Expr& value, const Expr& known) {
      return beta * (value - known);
    };
    update = ops::map(graph, correction, token(kBeta), update, contract_rows(graph, key, state));
  }
  state = ops::map(graph, [](const Expr& s, const Expr& k, const Expr& u) { return s + k * u; }, state, key, update);

  Value* query = token(kQuery);
  const Expr heads = max(query->shape()[1], state->shape()[1]);
  Outcome outcome{{state}, {contract_rows(graph, with_heads(graph, query, heads), with_heads(graph, state, heads))}};
  if (call.wants_output(2)) outcome.stacked.push_back(state);
  return outcome;
}

Results lower_linear_attention(const Call& call) {
  Graph& graph = call.graph();
  const std::string_view rule = call.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  require(call.has("decay") == rule.starts_with("gated") && call.has("beta") == rule.ends_with("delta"),
          "its 'update_rule' is '{}', but only the gated ones take 'decay', and only the delta ones 'beta'", rule);
  const Value* query = call.floats_of_rank("query", 3);
  const int64_t heads = call.integer(call.flag("v_num_heads") ? "v_num_heads" : "kv_num_heads");
  Results operands = {tokens_of(call, "query", call.integer("q_num_heads"), kRows),
                      tokens_of(call, "key", call.integer("kv_num_heads"), kRows),
                      tokens_of(call, "value", heads, kColumns)};
  operands.push_back(call.has("decay") ? tokens_of(call, "decay", heads, kRows) : scalar_of(graph, 0));
  if (call.has("beta")) operands.push_back(tokens_of(call, "beta", call.floats_of_rank("beta", 3)->shape()[2], kRows));

  const Expr key_width = operands[kKey]->shape()[kRows + 1];
  const Shape shape = {query->shape()[0], heads, key_width, operands[kValue]->shape()[kColumns + 1]};
  Value* past = call.has("past_state") ? call.shaped("past_state", shape) : zeros(graph, query->dtype(), shape);
  const Results results = repeat(call.scope(), query->shape()[1], {converted(graph, past, DType::Float32)}, operands,
                                 [&](Scope& scope, const Iteration& now) { return advance(call, scope.graph(), now); });

  const Expr scale = call.real("scale") != 0 ? Expr::real(DType::Float32, call.real("scale"))
                                             : 1 / unary(Op::Sqrt, cast(DType::Float32, key_width));
  Value* output = ops::map(
      graph, [&](const Expr& x) { return cast(query->dtype(), x * scale); }, with_axis_moved(graph, results[1], 0, 1));
  Results outputs = {reshaped(graph, output, with_axis(query->shape(), 2, product(part(output->shape(), 2)))),
                     converted(graph, results[0], past->dtype())};
  if (call.wants_output(2))
    outputs.push_back(converted(graph, with_axis_moved(graph, results[2], 0, 1), past->dtype()));
  return outputs;
}

}  // namespace

std::vector<Operator> linear_attention_operators() {
  return {
      {"LinearAttention", 27, "query key value past_state? decay? beta?",
       "chunk_size kv_num_heads q_num_heads scale=0 update_rule=gated_delta v_num_heads", lower_linear_attention},
  };
}

}  // namespace eaves::onnx
