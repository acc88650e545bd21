// RNN, GRU and LSTM. The inputs' share of the gates is one matrix product for all steps; a Loop adds the state's.
#include <algorithm>
#include <cctype>

#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "formats/onnx/lowering/repeat.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"

namespace eaves::onnx {
namespace {

using Activation = std::function<Expr(const Expr&)>;

struct ActivationKind {
  std::string_view name;
  std::optional<double> alpha;  ///< The default, if it takes one.
  std::optional<double> beta;
  Expr (*formula)(const Expr& x, double alpha, double beta);
};

constexpr std::nullopt_t kNone = std::nullopt;

constexpr ActivationKind kActivations[] = {
    {"affine", 1, 0, [](const Expr& x, double a, double b) { return x * a + b; }},
    {"elu", 1, kNone, [](const Expr& x, double a, double) { return select(less(x, 0), unary(Op::Expm1, x) * a, x); }},
    {"hardsigmoid", 0.2, 0.5, [](const Expr& x, double a, double b) { return clamp(x * a + b, 0, 1); }},
    {"leakyrelu", 0.01, kNone, [](const Expr& x, double a, double) { return select(less(x, 0), x * a, x); }},
    {"relu", kNone, kNone, [](const Expr& x, double, double) { return max(x, 0); }},
    {"scaledtanh", 1, 1, [](const Expr& x, double a, double b) { return unary(Op::Tanh, x * b) * a; }},
    {"sigmoid", kNone, kNone, [](const Expr& x, double, double) { return unary(Op::Sigmoid, x); }},
    {"softplus", kNone, kNone,
     [](const Expr& x, double, double) { return max(x, 0) + unary(Op::Log1p, unary(Op::Exp, -unary(Op::Abs, x))); }},
    {"softsign", kNone, kNone, [](const Expr& x, double, double) { return x / (1 + unary(Op::Abs, x)); }},
    {"tanh", kNone, kNone, [](const Expr& x, double, double) { return unary(Op::Tanh, x); }},
    {"thresholdedrelu", 1, kNone, [](const Expr& x, double a, double) { return select(less(a, x), x, 0); }},
};

/// Those of all directions. Each takes the next of "activation_alpha" and "activation_beta", if it has a use for it.
std::vector<Activation> activations_of(const Call& call, const std::vector<std::string>& defaults, size_t directions) {
  std::vector<std::string> names = call.strings("activations");
  while (!call.has("activations") && names.size() < defaults.size() * directions)
    names.push_back(defaults[names.size() % defaults.size()]);
  require(names.size() >= defaults.size() * directions, "it has {} activations, but needs {}", names.size(),
          defaults.size() * directions);
  const auto parameters = [&](std::string_view name) {
    return [list = call.known(name), next = size_t{0}](std::optional<double> fallback) mutable {
      return fallback && next < list.size() ? cast(DType::Float64, list[next++])->real : fallback.value_or(0);
    };
  };
  auto next_alpha = parameters("activation_alpha");
  auto next_beta = parameters("activation_beta");
  std::vector<Activation> activations;
  for (std::string& name : names) {
    std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
    const ActivationKind* kind = std::ranges::find(kActivations, name, &ActivationKind::name);
    require(kind != std::end(kActivations), "it has an unknown activation, '{}'", name);
    activations.emplace_back([kind, a = next_alpha(kind->alpha), b = next_beta(kind->beta)](const Expr& x) {
      return kind->formula(x, a, b);
    });
  }
  return activations;
}

/// One step of one direction.
struct Step {
  const Call& call;
  Graph& graph;
  std::span<const Activation> activations;
  Value* from_input;  ///< The input's share of all gates, [batch, gates * hidden].
  Value* weights;     ///< The state's, [gates * hidden, hidden].
  Value* bias;        ///< The state's.
  Value* peepholes;   ///< Of an LSTM, which may have none.
  Results state;

  /// `count` gates of a tensor that holds all along `axis`.
  Value* gates(Value* all, int64_t axis, int64_t first, int64_t count = 1) const {
    const Expr& hidden = weights->shape()[1];
    return section(graph, all, axis, hidden * first, hidden * count);
  }

  /// The share of `count` gates that comes from `h`.
  Value* from_state(Value* h, int64_t first, int64_t count) const {
    return ops::matmul(graph, h, gates(weights, 0, first, count), gates(bias, 0, first, count), /*transpose_b=*/true);
  }

  Value* activate(size_t which, Value* input) const {
    const auto formula = [&](const Expr& x) {
      const Expr clipped = call.has("clip") ? clamp(widened(x), -call.real("clip"), call.real("clip")) : widened(x);
      return cast(x.dtype(), activations[which](clipped));
    };
    return ops::map(graph, formula, input);
  }

  Value* times(Value* a, Value* b) const { return ops::map(graph, std::multiplies(), a, b); }
};

Results rnn_step(const Step& step) {
  return {step.activate(0, sum(step.graph, step.from_input, step.from_state(step.state[0], 0, 1)))};
}

/// The gates are update, reset and hidden.
Results gru_step(const Step& step) {
  Graph& graph = step.graph;
  Value* h = step.state[0];
  const bool resets_last = step.call.flag("linear_before_reset");
  Value* from_state = step.from_state(h, 0, resets_last ? 3 : 2);
  const auto gate = [&](int64_t which) {
    return step.activate(0, sum(graph, step.gates(step.from_input, 1, which), step.gates(from_state, 1, which)));
  };
  Value* memory =
      resets_last ? step.times(gate(1), step.gates(from_state, 1, 2)) : step.from_state(step.times(gate(1), h), 2, 1);
  Value* candidate = step.activate(1, sum(graph, step.gates(step.from_input, 1, 2), memory));
  const auto blend = [](const Expr& z, const Expr& fresh, const Expr& old) { return (1 - z) * fresh + z * old; };
  return {ops::map(graph, blend, gate(0), candidate, h)};
}

/// The gates are input, output, forget and cell.
Results lstm_step(const Step& step) {
  Graph& graph = step.graph;
  Value* all = sum(graph, step.from_input, step.from_state(step.state[0], 0, 4));
  const auto gate = [&](int64_t which, Value* cell) {
    Value* peep = step.peepholes != nullptr ? step.times(step.gates(step.peepholes, 0, which), cell) : nullptr;
    return step.activate(0, sum(graph, step.gates(all, 1, which), peep));
  };
  Value* old = step.state[1];
  Value* input = gate(0, old);
  Value* forget =
      step.call.flag("input_forget") ? ops::map(graph, [](const Expr& i) { return 1 - i; }, input) : gate(2, old);
  Value* cell = sum(graph, step.times(forget, old), step.times(input, step.activate(1, step.gates(all, 1, 3))));
  const auto emit = [&](const Expr& o, const Expr& c) { return o * cast(c.dtype(), step.activations[2](widened(c))); };
  return {ops::map(graph, emit, gate(1, cell), cell), cell};
}

struct Cell {
  int64_t gates;
  std::vector<std::string_view> states;  ///< The inputs that hold the first ones.
  std::vector<std::string> activations;
  Results (*step)(const Step& step);
};

class Layer {
 public:
  Layer(const Call& call, const Cell& cell)
      : call_(call),
        graph_(call.graph()),
        cell_(cell),
        direction_(call.choice("direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_ == "bidirectional" ? 2 : 1),
        activations_(activations_of(call, cell.activations, directions_)),
        input_(with_axis_moved(graph_, call.floats_of_rank("X", 3), call.flag("layout") ? 1 : 0, 0)),
        batch_(input_->shape()[1]),
        hidden_(call.has("hidden_size") ? call.integer("hidden_size") : call.floats_of_rank("R", 3)->shape()[2]),
        lengths_(call.shaped("sequence_lens", {batch_})) {}

  /// All outputs, and then the last states.
  Results lower() const {
    std::vector<Results> parts(cell_.states.size() + 1);
    for (int64_t direction = 0; direction < directions_; ++direction) {
      const Results results = run(direction);
      for (size_t i = 0; i < parts.size(); ++i)
        parts[i].push_back(reshaped(graph_, results[i], joined({{1}, results[i]->shape()})));
    }
    const bool batch_first = call_.flag("layout");
    Results outputs;
    for (const Results& each : parts) outputs.push_back(ops::concat(graph_, each, 0));
    outputs[0] = ops::transpose(graph_, outputs[0], batch_first ? Dims{2, 1, 0, 3} : Dims{1, 0, 2, 3});
    for (size_t i = 1; i < outputs.size() && batch_first; ++i) outputs[i] = with_axis_moved(graph_, outputs[i], 1, 0);
    return outputs;
  }

 private:
  /// One direction's part of an input that has a part of `shape` for each, along `axis`. Zeros if it is left out.
  Value* part_of(std::string_view name, int64_t direction, const Shape& shape, int64_t axis = 0) const {
    if (!call_.has(name)) return zeros(graph_, input_->dtype(), shape);
    Value* whole = call_.shaped(name, joined({part(shape, 0, axis), {directions_}, part(shape, axis)}));
    return reshaped(graph_, section(graph_, whole, axis, direction, 1), shape);
  }

  Value* in_order_of(int64_t direction, Value* sequences) const {
    if (direction == 0 && direction_ != "reverse") return sequences;
    return lengths_ != nullptr ? reversed_sequences(graph_, sequences, lengths_, 0, 1) : flipped(graph_, sequences, 0);
  }

  Results run(int64_t direction) const {
    const Expr width = hidden_ * cell_.gates;
    Value* biases = part_of("B", direction, {2 * width});
    Value* from_inputs =
        ops::matmul(graph_, in_order_of(direction, input_), part_of("W", direction, {width, input_->shape()[2]}),
                    section(graph_, biases, 0, 0, width), /*transpose_b=*/true);
    Results invariant = {from_inputs, part_of("R", direction, {width, hidden_}),
                         section(graph_, biases, 0, width, width)};
    if (call_.has("P")) invariant.push_back(part_of("P", direction, {3 * hidden_}));
    if (lengths_ != nullptr) invariant.push_back(along(graph_, converted(graph_, lengths_, DType::Int64), 0, 2));
    Results state;
    for (const std::string_view name : cell_.states)
      state.push_back(part_of(name, direction, {batch_, hidden_}, call_.flag("layout") ? 1 : 0));

    Results results =
        repeat(call_.scope(), input_->shape()[0], state, invariant,
               [&](Scope& scope, const Iteration& now) { return advance(scope.graph(), direction, now); });
    std::ranges::rotate(results, results.end() - 1);
    results[0] = in_order_of(direction, results[0]);
    return results;
  }

  Outcome advance(Graph& graph, int64_t direction, const Iteration& now) const {
    const Results& given = now.invariant;
    Results next = cell_.step({.call = call_,
                               .graph = graph,
                               .activations = std::span(activations_).subspan(direction * cell_.activations.size()),
                               .from_input = ops::gather(graph, given[0], now.number, 0),
                               .weights = given[1],
                               .bias = given[2],
                               .peepholes = call_.has("P") ? given[3] : nullptr,
                               .state = now.carried});
    if (lengths_ == nullptr) return {next, {next[0]}};
    // A sequence that has ended keeps its state, and gives zeros.
    Value* running = ops::map(graph, less, now.number, given.back());
    Value* output = ops::map(graph, [](const Expr& on, const Expr& h) { return select(on, h, 0); }, running, next[0]);
    const auto keep = [](const Expr& on, const Expr& fresh, const Expr& old) { return select(on, fresh, old); };
    for (size_t i = 0; i < next.size(); ++i) next[i] = ops::map(graph, keep, running, next[i], now.carried[i]);
    return {next, {output}};
  }

  const Call& call_;
  Graph& graph_;
  const Cell& cell_;
  std::string_view direction_;
  int64_t directions_;
  std::vector<Activation> activations_;
  Value* input_;  ///< [time, batch, features]
  Expr batch_;
  Expr hidden_;
  Value* lengths_;
};

Lowering layer_of(Cell cell) {
  return [cell = std::move(cell)](const Call& call) { return Layer(call, cell).lower(); };
}

}  // namespace

std::vector<Operator> recurrent_operators() {
  return {
      {"GRU", 3, "X W R B? sequence_lens? initial_h?",
       "activation_alpha activation_beta activations clip direction=forward hidden_size layout linear_before_reset "
       "output_sequence",
       layer_of({3, {"initial_h"}, {"sigmoid", "tanh"}, gru_step})},
      {"LSTM", 1, "X W R B? sequence_lens? initial_h? initial_c? P?",
       "activation_alpha activation_beta activations clip direction=forward hidden_size input_forget layout "
       "output_sequence",
       layer_of({4, {"initial_h", "initial_c"}, {"sigmoid", "tanh", "tanh"}, lstm_step})},
      {"RNN", 1, "X W R B? sequence_lens? initial_h?",
       "activation_alpha activation_beta activations clip direction=forward hidden_size layout output_sequence",
       layer_of({1, {"initial_h"}, {"tanh"}, rnn_step})},
  };
}

}  // namespace eaves::onnx
