// The fused recurrent cells of TensorFlow 1. Other recurrent layers are loops of plain operators.
#include "formats/tensorflow/lowering/call.h"
#include "ops/matmul.h"

namespace eaves::tensorflow {
namespace {

using X = const Expr&;

constexpr int64_t kMostSteps = 4096;

Expr sigmoid(X x) { return unary(Op::Sigmoid, x); }
Expr tanh(X x) { return unary(Op::Tanh, x); }

/// [x, h] times weights, plus a bias, cut into `count` gates.
Results gates(Graph& graph, Value* x, Value* h, Value* weights, Value* bias, int64_t count) {
  Value* all = ops::matmul(graph, ops::concat(graph, {x, h}, 1), weights, bias);
  const Expr units = h->shape()[1];
  Results parts;
  for (int64_t gate = 0; gate < count; ++gate) parts.push_back(section(graph, all, 1, units * gate, units));
  return parts;
}

/// The node's inputs from `first` on are the weights, three peepholes and the bias.
Results lstm_step(const Call& call, size_t first, Value* x, Value* cell, Value* h) {
  Graph& graph = call.graph();
  const Results raw = gates(graph, x, h, call.input(first, 2, 2), call.input(first + 4, 1, 1), 4);
  const auto gate = [&](Value* linear, Value* state, size_t peephole, double bias) {
    if (call.flag("use_peephole"))
      linear = ops::map(graph, [](X a, X c, X w) { return a + c * w; }, linear, state, call.input(first + peephole));
    return ops::map(graph, [&](X a) { return sigmoid(a + bias); }, linear);
  };
  Value* admit = gate(raw[0], cell, 1, 0);
  Value* candidate = ops::map(graph, tanh, raw[1]);
  Value* keep = gate(raw[2], cell, 2, call.real("forget_bias", 1));
  const double limit = call.real("cell_clip", 3);
  const auto update = [&](X i, X g, X f, X c) {
    return limit > 0 ? clamp(i * g + f * c, -limit, limit) : i * g + f * c;
  };
  Value* next = ops::map(graph, update, admit, candidate, keep, cell);
  Value* emit = gate(raw[3], next, 3, 0);
  Value* squashed = ops::map(graph, tanh, next);
  return {admit, next, keep, emit, candidate, squashed, ops::map(graph, std::multiplies(), emit, squashed)};
}

Results lower_lstm_cell(const Call& call) {
  return lstm_step(call, 3, call.input(0, 2, 2), call.input(1, 2, 2), call.input(2, 2, 2));
}

Results lower_block_lstm(const Call& call) {
  Graph& graph = call.graph();
  Value* sequence = call.input(1, 3, 3);
  const int64_t steps = sequence->shape()[0].constant().value_or(0);
  if (steps < 1 || steps > kMostSteps)
    fail(ErrorKind::Unsupported, "its sequence must have a fixed length of 1 to {}", kMostSteps);
  Results state{nullptr, call.input(2, 2, 2), call.input(3, 2, 2)};
  std::vector<Results> histories(7);
  for (int64_t time = 0; time < steps; ++time) {
    state = lstm_step(call, 4, element_at(graph, sequence, 0, time), state[1], state.back());
    for (size_t i = 0; i < state.size(); ++i) histories[i].push_back(state[i]);
  }
  Value* times = ops::generate(graph, {steps, 1, 1}, Expr::argument(0, DType::Int64));
  Results results;
  for (const Results& history : histories)
    results.push_back(ops::map(
        graph, [](X x, X time, X end) { return select(less(time, end), x, 0); }, stack(graph, history, 0), times,
        call.scalar(0, DType::Int64)));
  return results;
}

Results lower_gru_cell(const Call& call) {
  Graph& graph = call.graph();
  Value* x = call.input(0, 2, 2);
  Value* h = call.input(1, 2, 2);
  const Results raw = gates(graph, x, h, call.input(2, 2, 2), call.input(4, 1, 1), 2);
  Value* reset = ops::map(graph, sigmoid, raw[0]);
  Value* keep = ops::map(graph, sigmoid, raw[1]);
  Value* recalled = ops::map(graph, std::multiplies(), reset, h);
  Value* candidate = ops::map(graph, tanh, gates(graph, x, recalled, call.input(3, 2, 2), call.input(5, 1, 1), 1)[0]);
  return {reset, keep, candidate,
          ops::map(graph, [](X u, X c, X old) { return u * (old - c) + c; }, keep, candidate, h)};
}

}  // namespace

std::vector<Operator> cell_operators() {
  return {
      {"BlockLSTM", lower_block_lstm, "i cs f o ci co h"},
      {"GRUBlockCell", lower_gru_cell, "r u c h"},
      {"LSTMBlockCell", lower_lstm_cell, "i cs f o ci co h"},
  };
}

}  // namespace eaves::tensorflow
