#include "ops/recurrence.h"

#include "backends/cpu/operations/recurrence.h"
#include "backends/cpu/tactics/cost.h"
#include "backends/cpu/tactics/filters.h"
#include "backends/cpu/tactics/step_writer.h"
#include "backends/cpu/tactics/tactics.h"
#include "base/text.h"
#include "ops/elementwise.h"

namespace eaves::cpu {
namespace {

enum : uint8_t { kStates, kWeights, kFirstInput };

PackedConstant packed_gates(const Value& weights, const Kernels& kernels) {
  return {{&weights}, text("gates in panels of {}", kernels.panel), [&weights, &kernels] {
            const Tensor floats = floats_of(weights);
            const Dims& shape = floats.shape();
            Tensor packed(DType::Float32, {shape[0], GateWeights::floats_of_a_gate(shape[1], kernels)});
            GateWeights{DType::Float32, floats.data(), shape, {shape[1] * shape[2], shape[2], 1}}.pack_to(
                packed.mutable_data<float>(), kernels);
            return packed;
          }};
}

/// The formula that copies the first states into the result.
Formula start_of(const Node& node, StepWriter& writer) {
  const Value& states = *node.inputs[kStates];
  const View history = writer.view_of(*node.output());
  const Index index = index_variables("%i", states.shape());
  return {.value = cast(history.dtype, writer.element_of(states, index, nullptr)),
          .position = dot(Index{0, index[0], index[1], index[2]}, history.strides),
          .variables = index,
          .extents = states.shape()};
}

/// A formula for each next state, in the order in which to run them. This adds the last of the step's inputs.
std::vector<Formula> cell_of(const Node& node, int64_t gates, int64_t gate_pitch, StepWriter& writer) {
  const DType dtype = node.output()->dtype();
  const View history = writer.view_of(*node.output());
  const Shape extents{history.shape[0] - 1, history.shape[2], history.shape[3]};
  const Index index = index_variables("%i", extents);
  const Expr& step = index[0];
  const Expr& row = index[1];
  const Expr& column = index[2];

  ops::Unit unit;
  for (const Value* input : std::span(node.inputs).subspan(kFirstInput))
    unit.inputs.push_back(writer.element_of(*input, ops::broadcast_index(index, input->shape()), nullptr));
  const int history_slot = writer.next_slot();
  const int sums_slot = history_slot + 1;
  const auto position_of = [&](const Expr& time, int64_t state) {
    return dot(Index{time, state, row, column}, history.strides);
  };
  const auto stored = [&](const Expr& time, int64_t state) {
    return cast(dtype, Expr::load(history_slot, history.dtype, std::array{position_of(time, state)}));
  };
  const int64_t states = history.shape[1].value();
  for (int64_t state = 0; state < states; ++state) unit.states.push_back(stored(step, state));
  for (int64_t gate = 0; gate < gates; ++gate) {
    const Expr position = (row * gates + gate) * gate_pitch + column;
    unit.sums.push_back(cast(dtype, Expr::load(sums_slot, DType::Float32, std::array{position})));
  }

  // The last state goes first, and the others load it where they need it: an LSTM's output follows from its cell.
  std::vector<Expr> next = ops::next_states(node, unit);
  std::vector<Formula> formulas;
  for (int64_t state = states; state-- > 0;) {
    formulas.push_back({cast(history.dtype, next[state]), position_of(step + 1, state), index, extents});
    if (history.dtype != dtype || !next[state]->reads_data) continue;
    for (Expr& earlier : std::span(next).first(state))
      earlier = replaced(earlier, next[state], stored(step + 1, state));
  }
  return formulas;
}

Kernel generate(const Match& match, const Site& site, const Kernels& kernels) {
  const Node& node = *match.nodes[0];
  const Value& weights = *node.inputs[kWeights];
  const int64_t gates = weights.shape()[0].value();
  const int64_t gate_pitch = round_up(weights.shape()[1].value(), kMostLanes);
  StepWriter writer("recurrence", match, site);
  if (weights.constant)
    writer.add(packed_gates(weights, kernels));
  else
    writer.add(weights);
  writer.set("is_packed", int64_t{weights.constant.has_value()});
  writer.set("gates", gates);
  writer.set("sums_pitch", gates * gate_pitch);
  writer.set(start_of(node, writer), "start_");
  const std::vector<Formula> cell = cell_of(node, gates, gate_pitch, writer);
  for (size_t i = 0; i < cell.size(); ++i) writer.set(cell[i], text("cell{}_", i));
  return writer.finish();
}

class RecurrenceTactic final : public CpuTactic {
 public:
  explicit RecurrenceTactic(const Kernels& kernels) : CpuTactic("recurrence", kernels) {}

  std::vector<Match> match(const Node& anchor, const Site& site) const override {
    return is_float_recurrence(anchor) ? std::vector{Match::of({&anchor}, site)} : std::vector<Match>();
  }

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    const Node& node = *match.nodes[0];
    const double steps_us = kStepMicroseconds * optimal(node.output()->shape()[0], site);
    const double products = optimal(node.primitive->flops(node), site) / 2;
    return {{"step by step", overhead_us(match, site, kernels()) + steps_us + arithmetic_us(products, kernels()),
             [match, &site, this] { return generate(match, site, kernels()); }}};
  }
};

}  // namespace

bool is_float_recurrence(const Node& node) {
  if (!node.is(ops::kRecurrence)) return false;
  const Shape& history = node.output()->shape();
  const Shape& weights = node.inputs[kWeights]->shape();
  const bool has_known_units = history[3].constant() > 0 && weights[1] == history[3] && weights[2] == history[3];
  return widens_to_float32(node.output()->dtype()) && has_known_units && history[0] != 1;
}

std::unique_ptr<Tactic> recurrence_tactic(const Kernels& kernels) {
  return std::make_unique<RecurrenceTactic>(kernels);
}

}  // namespace eaves::cpu
