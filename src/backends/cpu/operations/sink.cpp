#include "backends/cpu/operations/sink.h"

#include <algorithm>

#include "backends/cpu/scratch.h"

namespace eaves::cpu {

PlainEpilogue PlainEpilogue::read(const Attributes& parameters) {
  return {parameters.get<Expr>("pitch"), parameters.get<int64_t>("residual"), parameters.get<Expr>("residual_pitch"),
          parameters.get<double>("low"), parameters.get<double>("high")};
}

void PlainEpilogue::write(Attributes& parameters) const {
  parameters.set("pitch", pitch);
  parameters.set("residual", residual);
  parameters.set("residual_pitch", residual_pitch);
  parameters.set("low", low);
  parameters.set("high", high);
}

Sink::Sink(const Step& step, const Kernels& kernels) : bias_(step.parameters.get<int64_t>("bias")) {
  if (step.parameters.find("pitch") != nullptr) {
    plain_ = PlainEpilogue::read(step.parameters);
    return;
  }
  const Formula formula = Formula::read(step.parameters);
  pipeline_ = PipedFormula::of(formula, is_byte(step.inputs[0].dtype), kernels);
  if (!pipeline_) program_ = compile(formula, kernels);
}

void Sink::bind(const Call& call) {
  call_ = &call;
  if (pipeline_) pipeline_->bind(call);
  whole_ = {.data = reinterpret_cast<float*>(call.output),
            .pitch = evaluate(plain_.pitch, call.sizes),
            .bias = call.floats(bias_),
            .residual = call.floats(plain_.residual),
            .residual_pitch = evaluate(plain_.residual_pitch, call.sizes),
            .low = static_cast<float>(plain_.low),
            .high = static_cast<float>(plain_.high)};
}

void Sink::multiply(const Rectangle& part, const Product& product) const {
  // Few enough for the sums to stay in the second cache, between blocks of the depth and until the epilogue.
  constexpr int64_t kMostColumns = 192;
  const int64_t panel = call_->kernels.panel;
  const auto multiply_columns = [&](Share columns) {
    Product own = product;
    own.b.data += columns.first / panel * own.b.pitch;
    own.rows = part.rows;
    own.columns = columns.count;
    if (own.start.data != nullptr) own.start.data += columns.first;
    if (columns.end() < part.columns) own.next = {};
    write({part.first_row, part.rows, part.first_column + columns.first, columns.count}, [&](const Target& target) {
      const FlushDenormals flushing;
      own.out = target;
      call_->kernels.multiply(own);
    });
  };
  for_each_part({0, part.columns}, kMostColumns, multiply_columns, panel);
}

Target Sink::target_for(const Rectangle& part) const { return part_of(whole_, part.first_row, part.first_column); }

Target Sink::stage_for(const Rectangle& part, int64_t lines) const {
  thread_local Scratch stage;
  const int64_t pitch = round_up(part.columns, kMostLanes);
  return {stage.reserve(lines * part.rows * pitch), pitch, part_of(whole_, 0, part.first_column).bias};
}

void Sink::finish(const Sums& sums) const {
  if (program_) return run(*program_, *call_, sums.part, static_cast<const float*>(sums.data), sums.pitch);
  const FlushDenormals flushing;
  if (pipeline_) pipeline_->run(call_->kernels, sums);
}

Target part_of(Target target, int64_t row, int64_t column) {
  target.data += row * target.pitch + column;
  if (target.bias != nullptr) target.bias += column;
  if (target.residual != nullptr) target.residual += row * target.residual_pitch + column;
  return target;
}

}  // namespace eaves::cpu
