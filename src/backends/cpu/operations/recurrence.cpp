// Each step of a recurrence multiplies the first state by the gates' weights, and then runs a formula for each next
// state. The formulas read the sums, and the states so far from the result itself.
#include "backends/cpu/operations/recurrence.h"

#include <algorithm>

#include "backends/cpu/operations/operation.h"
#include "base/text.h"

namespace eaves::cpu {
namespace {

class Recurrence final : public Operation {
 public:
  Recurrence(const Step& step, const Kernels& kernels)
      : history_(step.outputs[0]),
        states_(history_.shape[1].value()),
        units_(history_.shape[3].value()),
        gates_(step.parameters.get<int64_t>("gates")),
        pitch_(step.parameters.get<int64_t>("sums_pitch")),
        variable_weights_(step.parameters.get<int64_t>("is_packed") != 0 ? nullptr : step.inputs.data()),
        start_(compile(Formula::read(step.parameters, "start_"), kernels)),
        inputs_(step.inputs.size() + 2) {
    for (int64_t i = 0; i < states_; ++i)
      cell_.push_back(compile(Formula::read(step.parameters, text("cell{}_", i)), kernels));
  }

  void run(const Call& outer) override {
    steps_ = evaluate(history_.shape[0], outer.sizes) - 1;
    batch_ = evaluate(history_.shape[2], outer.sizes);
    evaluate_into(strides_, history_.strides, outer.sizes);
    weights_ = variable_weights_ != nullptr ? packed_weights(outer) : outer.floats(0);
    sums_ = sum_scratch_.reserve(batch_ * pitch_);
    std::copy_n(outer.inputs.begin(), inputs_.size() - 2, inputs_.begin());
    inputs_.end()[-2] = outer.output;
    inputs_.back() = reinterpret_cast<const std::byte*>(sums_);

    const Call call{outer.kernels, inputs_, outer.output, outer.sizes, outer.fault};
    cpu::run(start_, call, {0, states_ * batch_, 0, units_});
    // Fewer rows wait for the weights as long as a tile takes to multiply.
    const auto step_operations = static_cast<double>(2 * std::max(batch_, kTileRows) * gates_ * units_ * units_);
    const int64_t parts = std::min({tasks_for(step_operations), thread_count(), ceil_div(units_, call.kernels.panel)});
    if (parts > 1 && batch_ < kTileRows * thread_count())
      share_units(parts, call);
    else
      share_rows(std::min({tasks_for(step_operations * static_cast<double>(steps_)), thread_count(), batch_}), call);
  }

 private:
  const float* packed_weights(const Call& call) {
    float* const packed = weight_scratch_.reserve(gates_ * GateWeights::floats_of_a_gate(units_, call.kernels));
    GateWeights{variable_weights_->dtype, call.inputs[0],
                evaluate_into(weight_shape_, variable_weights_->shape, call.sizes),
                evaluate_into(weight_strides_, variable_weights_->strides, call.sizes)}
        .pack_to(packed, call.kernels);
    return packed;
  }

  /// The threads meet after each step, and each keeps its part of the weights in its own cache.
  void share_units(int64_t parts, const Call& call) const {
    for (int64_t step = 0; step < steps_; ++step)
      run_tasks(parts, [&](int64_t task) {
        advance(step, {0, batch_}, Share::of(task, parts, units_, call.kernels.panel), call);
      });
  }

  /// Sequences do not depend on each other, so the threads never meet.
  void share_rows(int64_t parts, const Call& call) const {
    run_tasks(parts, [&](int64_t task) {
      for (int64_t step = 0; step < steps_; ++step) advance(step, Share::of(task, parts, batch_), {0, units_}, call);
    });
  }

  void advance(int64_t step, Share rows, Share units, const Call& call) const {
    thread_local Scratch scratch;
    const FlushDenormals flushing;
    const Kernels& kernels = call.kernels;
    const Matrix state = Operand{history_.dtype, call.output, strides_[2], strides_[3]}
                             .shifted(step * strides_[0] + rows.first * strides_[2])
                             .as_rows(scratch, rows.count, units_, kernels);
    for (int64_t gate = 0; gate < gates_; ++gate) {
      const float* const panels = weights_ + gate * GateWeights::floats_of_a_gate(units_, kernels);
      kernels.multiply({.a = state,
                        .b = {panels + units.first * units_, units_ * kernels.panel},
                        .rows = rows.count,
                        .columns = units.count,
                        .depth = units_,
                        .out = {sums_ + rows.first * pitch_ + gate * (pitch_ / gates_) + units.first, pitch_}});
    }
    for (const Program& next : cell_)
      cpu::run(next, call, {step * batch_ + rows.first, rows.count, units.first, units.count});
  }

  const View& history_;  ///< [steps + 1, states, batch, units]
  const int64_t states_, units_, gates_;
  const int64_t pitch_;           ///< Of the sums, which are [batch][gate][unit].
  const View* variable_weights_;  ///< Null if they were packed by the builder.
  Program start_;
  std::vector<Program> cell_;

  // Of the run at hand.
  std::vector<const std::byte*> inputs_;  ///< The step's, and then the result and the sums.
  int64_t steps_ = 0, batch_ = 0;
  Dims strides_, weight_shape_, weight_strides_;
  Scratch weight_scratch_, sum_scratch_;
  const float* weights_ = nullptr;
  float* sums_ = nullptr;
};

}  // namespace

void GateWeights::pack_to(float* to, const Kernels& kernels) const {
  const int64_t units = shape[1];
  for (int64_t gate = 0; gate < shape[0]; ++gate)
    Operand{dtype, data, strides[2], strides[1]}
        .shifted(gate * strides[0])
        .pack_to(to + gate * floats_of_a_gate(units, kernels), units, units, kernels);
}

std::unique_ptr<Operation> recurrence_operation(const Step& step, const Kernels& kernels) {
  return std::make_unique<Recurrence>(step, kernels);
}

}  // namespace eaves::cpu
