// RNN, GRU and LSTM. The inputs' share of the gates is one matrix product for all steps; a recurrence adds the state's.
#include <algorithm>
#include <cctype>

#include "formats/common/formulas.h"
#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/recurrence.h"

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
    {"elu", 1, kNone, [](const Expr& x, double a, double) { return formulas::elu(x, a); }},
    {"hardsigmoid", 0.2, 0.5, [](const Expr& x, double a, double b) { return clamp(x * a + b, 0, 1); }},
    {"leakyrelu", 0.01, kNone, [](const Expr& x, double a, double) { return formulas::leaky_relu(x, a); }},
    {"relu", kNone, kNone, [](const Expr& x, double, double) { return max(x, 0); }},
    {"scaledtanh", 1, 1, [](const Expr& x, double a, double b) { return unary(Op::Tanh, x * b) * a; }},
    {"sigmoid", kNone, kNone, [](const Expr& x, double, double) { return unary(Op::Sigmoid, x); }},
    {"softplus", kNone, kNone, [](const Expr& x, double, double) { return formulas::softplus(x); }},
    {"softsign", kNone, kNone, [](const Expr& x, double, double) { return formulas::softsign(x); }},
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
    return [list = call.reals(name), next = size_t{0}](std::optional<double> fallback) mutable {
      return fallback && next < list.size() ? list[next++] : fallback.value_or(0);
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

/// One direction of a layer. Its inputs are the gates' shares that do not depend on the state, and then the cell's own.
struct Direction {
  const Call& call;
  std::span<const Activation> activations;
  Results states;  ///< The first ones, each [1, batch, hidden].
  Value* weights;  ///< [gates, hidden, hidden]
  Results inputs;  ///< Each broadcasts to [time, batch, hidden].
  Value* running;  ///< Whether a sequence has not yet ended, [time, batch, 1]. Null if none does.

  /// The sum of a gate's two shares.
  static Expr gate(const ops::Unit& unit, size_t which) {
    return widened(unit.inputs[which]) + widened(unit.sums[which]);
  }

  Expr activate(size_t which, const Expr& x) const {
    return activations[which](call.has("clip") ? clamp(x, -call.real("clip"), call.real("clip")) : x);
  }

  /// The states before each step, and after the last: [time + 1, states, batch, hidden].
  Value* run(const std::function<std::vector<Expr>(const ops::Unit&)>& cell) const {
    Results all = inputs;
    if (running != nullptr) all.push_back(running);
    const auto advance = [&](const ops::Unit& unit) {
      std::vector<Expr> next = cell(unit);
      for (size_t i = 0; i < next.size(); ++i) {
        next[i] = cast(unit.states[i].dtype(), next[i]);
        if (running != nullptr) next[i] = select(unit.inputs.back(), next[i], unit.states[i]);
      }
      return next;
    };
    return ops::recurrence(call.graph(), inputs[0]->shape()[0], ops::concat(call.graph(), states, 0), weights, all,
                           advance);
  }
};

Value* run_rnn(Direction d) {
  return d.run([&](const ops::Unit& unit) { return std::vector{d.activate(0, Direction::gate(unit, 0))}; });
}

Expr blend(const Expr& update, const Expr& fresh, const Expr& old) {
  return (1 - update) * fresh + update * widened(old);
}

/// The reset gate scales the state before its product with the weights, so each step takes two: one finds the gates,
/// and one the new state. The states are what the weights multiply, the output, and the update gate.
Value* run_gru_in_halves(Direction d) {
  Graph& graph = d.call.graph();
  const Expr time = d.inputs[0]->shape()[0];
  const auto doubled = [&](Value* input) {
    const Shape rest = part(input->shape(), 1);
    Value* pairs = ops::broadcast(graph, reshaped(graph, input, joined({{time, 1}, rest})), joined({{time, 2}, rest}));
    return reshaped(graph, pairs, joined({{2 * time}, rest}));
  };
  std::ranges::transform(d.inputs, d.inputs.begin(), doubled);
  if (d.running != nullptr) d.running = doubled(d.running);
  d.inputs.push_back(ops::generate(graph, {2 * time, 1, 1}, equal(floor_mod(Expr::argument(0, DType::Int64), 2), 0)));
  d.states.resize(3, d.states[0]);

  Value* halves = d.run([&](const ops::Unit& unit) {
    const Expr& is_first = unit.inputs[3];
    const Expr old = widened(unit.states[1]);
    const Expr fresh = blend(widened(unit.states[2]), d.activate(1, Direction::gate(unit, 2)), old);
    return std::vector{select(is_first, d.activate(0, Direction::gate(unit, 1)) * old, fresh),
                       select(is_first, old, fresh), d.activate(0, Direction::gate(unit, 0))};
  });
  return ops::slice(graph, halves, {0, 1, 0, 0}, {2, 1, 1, 1}, joined({{time + 1, 1}, part(halves->shape(), 2)}));
}

/// The gates are update, reset and hidden. A fourth input is the state's bias for the last.
Value* run_gru(Direction d) {
  if (!d.call.flag("linear_before_reset")) return run_gru_in_halves(std::move(d));
  return d.run([&](const ops::Unit& unit) {
    const Expr memory = d.activate(0, Direction::gate(unit, 1)) * (widened(unit.sums[2]) + widened(unit.inputs[3]));
    return std::vector{blend(d.activate(0, Direction::gate(unit, 0)), d.activate(1, widened(unit.inputs[2]) + memory),
                             unit.states[0])};
  });
}

/// The gates are input, output, forget and cell. Further inputs are the peepholes of the first three.
Value* run_lstm(Direction d) {
  return d.run([&](const ops::Unit& unit) {
    const auto gate = [&](size_t which, const Expr& cell) {
      return d.activate(0,
                        Direction::gate(unit, which) + (d.call.has("P") ? widened(unit.inputs[4 + which]) * cell : 0));
    };
    const Expr old = widened(unit.states[1]);
    const Expr forget = d.call.flag("input_forget") ? 1 - gate(0, old) : gate(2, old);
    const Expr cell = forget * old + gate(0, old) * d.activate(1, Direction::gate(unit, 3));
    return std::vector{gate(1, cell) * d.activations[2](cell), cell};
  });
}

struct Cell {
  int64_t gates;
  std::vector<std::string_view> states;  ///< The inputs that hold the first ones.
  std::vector<std::string> activations;
  Value* (*run)(Direction direction);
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

  /// The parts of the last axis, one for each gate, as tensors of three axes.
  Results by_gate(Value* all, int64_t count) const {
    Value* cube = reshaped(graph_, all, joined({Shape(3 - all->rank(), 1), all->shape()}));
    Results gates;
    for (int64_t gate = 0; gate < count; ++gate) gates.push_back(section(graph_, cube, 2, hidden_ * gate, hidden_));
    return gates;
  }

  /// The state's biases join the input's, unless a reset gate scales them.
  Results inputs_of(int64_t direction) const {
    const Expr width = hidden_ * cell_.gates;
    const Expr shared = call_.flag("linear_before_reset") ? width - hidden_ : width;
    Value* biases = part_of("B", direction, {2 * width});
    Value* bias = ops::indexed(graph_, {width}, [&](Reader& at, const Index& i) {
      return at(biases, i) + at(biases, {width + i[0]}, less(i[0], shared));
    });
    Value* weights = part_of("W", direction, {width, input_->shape()[2]});
    Results inputs =
        by_gate(ops::matmul(graph_, in_order_of(direction, input_), weights, bias, /*transpose_b=*/true), cell_.gates);
    if (shared != width) inputs.push_back(by_gate(biases, 2 * cell_.gates).back());
    if (call_.has("P"))
      std::ranges::copy(by_gate(part_of("P", direction, {3 * hidden_}), 3), std::back_inserter(inputs));
    return inputs;
  }

  Value* running() const {
    if (lengths_ == nullptr) return nullptr;
    return ops::indexed(graph_, with_axis(input_->shape(), 2, 1), [&](Reader& at, const Index& i) {
      return less(i[0], cast(DType::Int64, at(lengths_, {i[1]})));
    });
  }

  Results run(int64_t direction) const {
    const Expr time = input_->shape()[0];
    Value* weights = part_of("R", direction, {hidden_ * cell_.gates, hidden_});
    Direction one{.call = call_,
                  .activations = std::span(activations_).subspan(direction * cell_.activations.size()),
                  .weights = reshaped(graph_, weights, {cell_.gates, hidden_, hidden_}),
                  .inputs = inputs_of(direction),
                  .running = running()};
    for (const std::string_view name : cell_.states) {
      Value* state = part_of(name, direction, {batch_, hidden_}, call_.flag("layout") ? 1 : 0);
      one.states.push_back(reshaped(graph_, state, {1, batch_, hidden_}));
    }
    Value* history = cell_.run(one);

    Value* outputs = without_axes(graph_, section(graph_, section(graph_, history, 0, 1, time), 1, 0, 1), {1});
    // A sequence that has ended gives zeros.
    if (one.running != nullptr)
      outputs = ops::map(graph_, [](const Expr& on, const Expr& h) { return select(on, h, 0); }, one.running, outputs);
    Results results = {in_order_of(direction, outputs)};
    for (size_t i = 0; i < cell_.states.size(); ++i)
      results.push_back(without_axes(graph_, section(graph_, section(graph_, history, 0, time, 1), 1, i, 1), {0, 1}));
    return results;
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
       layer_of({3, {"initial_h"}, {"sigmoid", "tanh"}, run_gru})},
      {"LSTM", 1, "X W R B? sequence_lens? initial_h? initial_c? P?",
       "activation_alpha activation_beta activations clip direction=forward hidden_size input_forget layout "
       "output_sequence",
       layer_of({4, {"initial_h", "initial_c"}, {"sigmoid", "tanh", "tanh"}, run_lstm})},
      {"RNN", 1, "X W R B? sequence_lens? initial_h?",
       "activation_alpha activation_beta activations clip direction=forward hidden_size layout output_sequence",
       layer_of({1, {"initial_h"}, {"tanh"}, run_rnn})},
  };
}

}  // namespace eaves::onnx
