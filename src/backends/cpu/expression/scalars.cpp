#include "backends/cpu/expression/scalars.h"

#include <algorithm>
#include <cstring>

#include "base/elements.h"

namespace eaves::cpu {
namespace {

bool is_stored_as_scalar(DType dtype) { return dtype == DType::Float64 || dtype == DType::Int64; }

}  // namespace

void compute(Op op, DType from, DType to, std::array<const Scalar*, 3> operands, Scalar* out, int64_t count) {
  const auto [a, middle, b] = operands;
  const auto each = [&](const auto& formula) {
    for (int64_t i = 0; i < count; ++i) out[i] = formula(i);
  };
  const bool is_real = is_float(from);
  if (op == Op::Select) return each([&](int64_t i) { return a[i].integer != 0 ? middle[i] : b[i]; });
  if (op == Op::Cast && from == DType::Bool && !is_float(to)) return each([&](int64_t i) { return a[i]; });
  if (op == Op::Cast && to == DType::Bool)
    return each([&](int64_t i) { return Scalar{(is_real ? a[i].real != 0 : a[i].integer != 0) ? 1 : 0}; });
  if (op == Op::Cast && (from == DType::Int64 || from == DType::Bool) && to == DType::Float32)
    return each([&](int64_t i) { return Scalar{.real = static_cast<float>(a[i].integer)}; });
  if (op == Op::Cast && is_real && to == DType::Float64) return each([&](int64_t i) { return a[i]; });
  if (op == Op::Cast && is_real && to == DType::Float32)
    return each([&](int64_t i) { return Scalar{.real = static_cast<float>(a[i].real)}; });
  if (op == Op::Cast) return each([&](int64_t i) { return convert(from, to, a[i]); });

  // Arithmetic on indices is most of the work here.
  const auto on_integers = [&](const auto& formula) {
    each([&](int64_t i) { return Scalar{static_cast<int64_t>(formula(a[i].integer, b[i].integer))}; });
  };
  if (from == DType::Bool && op == Op::Not) return each([&](int64_t i) { return Scalar{1 - a[i].integer}; });
  if (!is_real && from != DType::UInt64) {
    switch (op) {
      case Op::And: return on_integers(std::bit_and());
      case Op::Or: return on_integers(std::bit_or());
      case Op::Equal: return on_integers(std::equal_to());
      case Op::Less: return on_integers(std::less());
      case Op::LessEqual: return on_integers(std::less_equal());
      case Op::Min: return on_integers(std::ranges::min);
      case Op::Max: return on_integers(std::ranges::max);
      default: break;
    }
  }
  if (from == DType::Int64 || from == DType::UInt64) {
    switch (op) {
      case Op::Add: return on_integers(std::plus<uint64_t>());
      case Op::Sub: return on_integers(std::minus<uint64_t>());
      case Op::Mul: return on_integers(std::multiplies<uint64_t>());
      case Op::Xor: return on_integers(std::bit_xor());
      default: break;
    }
  }

  // Float32 comes here for what is done once a row: an interpolation's weights, or a norm's scale.
  const auto on_floats = [&](const auto& formula) {
    if (from == DType::Float64) return each([&](int64_t i) { return Scalar{.real = formula(a[i].real, b[i].real)}; });
    each([&](int64_t i) { return Scalar{.real = static_cast<float>(formula(a[i].real, b[i].real))}; });
  };
  if (from == DType::Float32 || from == DType::Float64) {
    switch (op) {
      case Op::Add: return on_floats(std::plus());
      case Op::Sub: return on_floats(std::minus());
      case Op::Mul: return on_floats(std::multiplies());
      case Op::Div: return on_floats(std::divides());
      default: break;
    }
  }
  each([&](int64_t i) { return apply(op, from, a[i], b[i]); });
}

void accumulate(Op combiner, DType dtype, const Scalar* terms, Scalar* totals, int64_t count) {
  if (combiner == Op::Add && is_float(dtype)) {
    for (int64_t i = 0; i < count; ++i) totals[i].real += terms[i].real;
    return;
  }
  const DType working = is_float(dtype) ? DType::Float64 : dtype == DType::UInt64 ? dtype : DType::Int64;
  compute(combiner, working, working, {totals, terms, terms}, totals, count);
}

void round_totals(DType dtype, Scalar* totals, int64_t count) {
  if (dtype == DType::Float32)
    for (int64_t i = 0; i < count; ++i) totals[i].real = static_cast<float>(totals[i].real);
  else if (is_float(dtype) && dtype != DType::Float64)
    for (int64_t i = 0; i < count; ++i) totals[i].real = round_to(dtype, totals[i].real);
  else if (!is_float(dtype))
    for (int64_t i = 0; i < count; ++i) totals[i].integer = wrap_to(dtype, totals[i].integer);
}

void read_scalars(DType dtype, const std::byte* data, int64_t first, int64_t step, Scalar* out, int64_t count) {
  if (is_stored_as_scalar(dtype))
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(out + i, data + (first + i * step) * sizeof(Scalar), sizeof(Scalar));
  else if (dtype == DType::Bool)
    for (int64_t i = 0; i < count; ++i) out[i].integer = data[first + i * step] != std::byte{0} ? 1 : 0;
  else if (is_float(dtype))
    for (int64_t i = 0; i < count; ++i) out[i].real = read_real(dtype, data, first + i * step);
  else
    for (int64_t i = 0; i < count; ++i) out[i].integer = read_integer(dtype, data, first + i * step);
}

void write_scalars(DType dtype, std::byte* data, int64_t first, int64_t step, const Scalar* values, int64_t count) {
  if (is_stored_as_scalar(dtype))
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(data + (first + i * step) * sizeof(Scalar), values + i, sizeof(Scalar));
  else if (dtype == DType::Bool)
    for (int64_t i = 0; i < count; ++i) data[first + i * step] = static_cast<std::byte>(values[i].integer != 0);
  else if (is_float(dtype))
    for (int64_t i = 0; i < count; ++i) write_real(dtype, data, first + i * step, values[i].real);
  else
    for (int64_t i = 0; i < count; ++i) write_integer(dtype, data, first + i * step, values[i].integer);
}

}  // namespace eaves::cpu
