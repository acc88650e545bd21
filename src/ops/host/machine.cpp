#include "ops/host/machine.h"

#include <algorithm>

#include "base/fail.h"

namespace eaves::ops {
namespace {

/// An operation on whole registers. The usual cases have loops of their own, and apply() defines them all.
void compute(Op op, DType dtype, const Scalar* a, const Scalar* b, int64_t count, Scalar* out) {
  const auto reals = [&](const auto& formula) {
    if (dtype == DType::Float64)
      for (int64_t i = 0; i < count; ++i) out[i].real = formula(a[i].real, b[i].real);
    else
      for (int64_t i = 0; i < count; ++i) out[i].real = static_cast<float>(formula(a[i].real, b[i].real));
  };
  const auto integers = [&](const auto& formula) {
    for (int64_t i = 0; i < count; ++i) out[i].integer = static_cast<int64_t>(formula(a[i].integer, b[i].integer));
  };
  if (dtype == DType::Float32 || dtype == DType::Float64) {
    if (op == Op::Add) return reals(std::plus<double>());
    if (op == Op::Mul) return reals(std::multiplies<double>());
  } else if (dtype == DType::Int64 || (dtype == DType::Bool && op == Op::And)) {
    if (op == Op::Add) return integers(std::plus<uint64_t>());
    if (op == Op::Mul) return integers(std::multiplies<uint64_t>());
    if (op == Op::And) return integers(std::bit_and<int64_t>());
    if (op == Op::Less) return integers(std::less<int64_t>());
    if (op == Op::LessEqual) return integers(std::less_equal<int64_t>());
  }
  for (int64_t i = 0; i < count; ++i) out[i] = apply(op, dtype, a[i], b[i]);
}

}  // namespace

Machine::Machine(const Tape& tape, const Dims& shape, std::span<const ElementSource> sources)
    : tape_(tape), shape_(shape), sources_(sources), offsets_(kBlock) {}

std::span<const Scalar> Machine::run(std::span<const int64_t> positions) {
  width_ = std::ssize(positions);
  registers_.resize(tape_.registers * width_);
  set_indices(positions);
  execute(tape_.code);
  return {at(tape_.result), positions.size()};
}

void Machine::set_indices(std::span<const int64_t> positions) {
  const int last = static_cast<int>(shape_.size()) - 1;
  for (int64_t i = 0; i < width_ && last >= 0; ++i) {
    if (i > 0 && positions[i] == positions[i - 1] + 1 && at(last)[i - 1].integer + 1 < shape_[last]) {
      for (int axis = 0; axis <= last; ++axis) at(axis)[i] = at(axis)[i - 1];
      ++at(last)[i].integer;
      continue;
    }
    int64_t rest = positions[i];
    for (int axis = last; axis >= 0; --axis) {
      at(axis)[i].integer = rest % shape_[axis];
      rest /= shape_[axis];
    }
  }
}

void Machine::execute(const std::vector<Instruction>& code) {
  for (const Instruction& instruction : code) {
    execute(instruction, instruction.uniform ? 1 : width_);
    Scalar* out = at(instruction.result);
    if (instruction.spreads) std::fill_n(out + 1, width_ - 1, Scalar(out[0]));
  }
}

void Machine::execute(const Instruction& instruction, int64_t count) {
  Scalar* out = at(instruction.result);
  if (instruction.op == Op::Constant) {
    out[0] = instruction.constant;
    return;
  }
  const Scalar* first = at(instruction.operands.front());
  const Scalar* last = at(instruction.operands.back());
  switch (instruction.op) {
    case Op::Load: return load(instruction, count);
    case Op::Reduce: return reduce(instruction, count);
    case Op::Require:
      require(std::all_of(first, first + count, [](Scalar holds) { return holds.integer != 0; }),
              "an index is out of range; check the inputs that it comes from");
      std::copy_n(last, count, out);
      return;
    case Op::Select: {
      const Scalar* if_true = at(instruction.operands[1]);
      for (int64_t i = 0; i < count; ++i) out[i] = first[i].integer != 0 ? if_true[i] : last[i];
      return;
    }
    case Op::Cast:
      for (int64_t i = 0; i < count; ++i) out[i] = convert(instruction.operand_dtype, instruction.dtype, first[i]);
      return;
    default:
      const DType dtype = is_comparison(instruction.op) ? instruction.operand_dtype : instruction.dtype;
      return compute(instruction.op, dtype, first, last, count, out);
  }
}

void Machine::load(const Instruction& instruction, int64_t count) {
  ensure(static_cast<size_t>(instruction.slot) < sources_.size(), "each load has a source");
  const ElementSource& source = sources_[instruction.slot];
  ensure(source.shape.size() + 1 == instruction.operands.size(), "a load has an index for each axis");
  const Scalar* guard = at(instruction.operands[0]);
  int64_t* const offsets = offsets_.data();
  std::fill_n(offsets, count, 0);
  bool strays = false;
  for (size_t axis = 0; axis < source.shape.size(); ++axis) {
    const Scalar* index = at(instruction.operands[axis + 1]);
    const auto size = static_cast<uint64_t>(source.shape[axis]);
    for (int64_t i = 0; i < count; ++i) {
      const bool wanted = guard[i].integer != 0;
      const auto position = static_cast<uint64_t>(wanted ? index[i].integer : 0);
      strays |= wanted & (position >= size);
      offsets[i] = static_cast<int64_t>(offsets[i] * size + position);
    }
  }
  ensure(!strays, "a load stays inside its tensor");

  Scalar* out = at(instruction.result);
  if (std::ranges::count(source.shape, 0) == 0) source.read(std::span(offsets, count), std::span(out, count));
  for (int64_t i = 0; i < count; ++i) out[i] = guard[i].integer != 0 ? out[i] : Scalar{};
}

void Machine::reduce(const Instruction& instruction, int64_t count) {
  const bool on_floats = is_float(instruction.dtype);
  Scalar* out = at(instruction.result);
  std::fill_n(out, count, instruction.constant);
  for (int64_t turn = 0; turn < instruction.extent; ++turn) {
    std::fill_n(at(instruction.operands[0]), width_, Scalar{.integer = turn});
    execute(instruction.body);
    compute(instruction.combiner, on_floats ? DType::Float64 : instruction.dtype, out, at(instruction.operands[1]),
            count, out);
  }
  if (on_floats)
    for (int64_t i = 0; i < count; ++i) out[i] = convert(DType::Float64, instruction.dtype, out[i]);
}

}  // namespace eaves::ops
