#include "ops/host/float_map.h"

#include <array>
#include <cstring>
#include <unordered_map>

#include "ir/scalar.h"
#include "ops/host/blocks.h"
#include "ops/host/strided.h"

namespace eaves::ops {
namespace {

constexpr int64_t kBlock = 1024;
using Register = std::array<float, kBlock>;

/// Step i fills register i, from the registers `a` and `b`.
struct Step {
  Expr expr;
  size_t a = 0;
  size_t b = 0;
};

std::vector<Step> steps_of(const Expr& function) {
  std::vector<Step> steps;
  std::unordered_map<Expr, size_t, ExprHash> registers;
  visit(function, [&](const Expr& expr) {
    registers[expr] = steps.size();
    const std::vector<Expr>& operands = expr->operands;
    if (operands.empty())
      steps.push_back({expr});
    else
      steps.push_back({expr, registers.at(operands.front()), registers.at(operands.back())});
  });
  return steps;
}

void compute(Op op, const float* a, const float* b, int64_t count, float* __restrict out) {
  const auto each = [&](const auto& formula) {
    for (int64_t i = 0; i < count; ++i) out[i] = formula(a[i], b[i]);
  };
  switch (op) {
    case Op::Add: return each([](float x, float y) { return x + y; });
    case Op::Sub: return each([](float x, float y) { return x - y; });
    case Op::Mul: return each([](float x, float y) { return x * y; });
    case Op::Div: return each([](float x, float y) { return x / y; });
    default: return each([op](float x, float y) { return static_cast<float>(apply_real(op, x, y)); });
  }
}

}  // namespace

bool is_float_map(const Expr& function) {
  bool is_plain = true;
  visit(function, [&](const Expr& expr) {
    const Op op = expr.op();
    is_plain &=
        expr.dtype() == DType::Float32 && (op == Op::Constant || op == Op::Argument || is_unary(op) || is_binary(op));
  });
  return is_plain;
}

Tensor map_floats(const Expr& function, std::span<const Tensor> inputs, const Dims& shape) {
  const std::vector<Step> steps = steps_of(function);
  std::vector<Strided> operands;
  for (const Tensor& input : inputs) operands.push_back(Strided::broadcast(input, shape));
  Tensor result(DType::Float32, shape);
  auto* const out = result.mutable_data<float>();

  for_each_block(result.element_count(), kBlock, [&] {
    std::vector<Register> filled(steps.size());
    for (size_t i = 0; i < steps.size(); ++i)
      if (steps[i].expr.is_constant()) filled[i].fill(static_cast<float>(steps[i].expr->real));
    return [&, registers = std::move(filled)](Range block) mutable {
      for (size_t i = 0; i < steps.size(); ++i) {
        const auto& [expr, a, b] = steps[i];
        if (expr.op() == Op::Argument)
          operands[expr->slot].read(block, std::as_writable_bytes(std::span(registers[i])).data());
        else if (!expr.is_constant())
          compute(expr.op(), registers[a].data(), registers[b].data(), block.count, registers[i].data());
      }
      std::copy_n(registers.back().begin(), block.count, out + block.first);
    };
  });
  return result;
}

}  // namespace eaves::ops
