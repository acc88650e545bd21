#include "ops/host/interpreter.h"

#include <array>
#include <cstring>
#include <numeric>

#include "base/elements.h"
#include "base/fail.h"
#include "ops/compose.h"
#include "ops/host/blocks.h"
#include "ops/host/machine.h"

namespace eaves::ops {
namespace {

void read_elements(const Tensor& tensor, std::span<const int64_t> positions, std::span<Scalar> into) {
  const DType dtype = tensor.dtype();
  const std::byte* data = tensor.data();
  if (dtype == DType::Float32) {
    for (size_t i = 0; i < positions.size(); ++i) {
      float value = 0;
      std::memcpy(&value, data + positions[i] * sizeof value, sizeof value);
      into[i].real = value;
    }
  } else if (is_float(dtype)) {
    for (size_t i = 0; i < positions.size(); ++i) into[i].real = read_real(dtype, data, positions[i]);
  } else {
    for (size_t i = 0; i < positions.size(); ++i) into[i].integer = read_integer(dtype, data, positions[i]);
  }
}

void write_elements(std::span<const Scalar> values, DType dtype, void* data, int64_t first) {
  if (dtype == DType::Float32)
    for (const Scalar value : values) static_cast<float*>(data)[first++] = static_cast<float>(value.real);
  else if (is_float(dtype))
    for (const Scalar value : values) write_real(dtype, data, first++, value.real);
  else
    for (const Scalar value : values) write_integer(dtype, data, first++, value.integer);
}

}  // namespace

ElementSource element_source(const Tensor& tensor) { return {tensor.shape(), std::bind_front(read_elements, tensor)}; }

std::vector<Scalar> evaluate_at(const Expr& element, const Index& variables, const Dims& shape,
                                std::span<const int64_t> positions, std::span<const ElementSource> sources,
                                const Bindings& sizes, Rounding rounding) {
  const int64_t count = element_count(shape);
  ensure(variables.size() == shape.size(), "there is a variable for each axis");
  ensure(std::ranges::all_of(positions, [&](int64_t at) { return at >= 0 && at < count; }),
         "positions lie in the shape");
  const Tape tape = compile_tape(element, variables, sizes, rounding);
  std::vector<Scalar> results(positions.size());
  for_each_block(std::ssize(positions), Machine::kBlock, [&] {
    return [&, machine = Machine(tape, shape, sources)](Range block) mutable {
      std::ranges::copy(machine.run(positions.subspan(block.first, block.count)), results.begin() + block.first);
    };
  });
  return results;
}

Tensor interpret(const Expr& element, const Index& variables, const Dims& shape, std::span<const Tensor> inputs,
                 const Bindings& sizes) {
  const Tape tape = compile_tape(element, variables, sizes, Rounding::Declared);
  std::vector<ElementSource> sources;
  for (const Tensor& input : inputs) sources.push_back(element_source(input));
  Tensor result(element.dtype(), shape);
  std::byte* const out = result.mutable_data();
  for_each_block(result.element_count(), Machine::kBlock, [&] {
    return [&, machine = Machine(tape, shape, sources)](Range block) mutable {
      std::array<int64_t, Machine::kBlock> positions{};
      std::iota(positions.begin(), positions.end(), block.first);
      write_elements(machine.run(std::span(positions).first(block.count)), element.dtype(), out, block.first);
    };
  });
  return result;
}

Tensor interpret(const Node& node, std::span<const Tensor> inputs, const Bindings& sizes) {
  const Value& result = *node.output();
  const Dims shape = evaluate(result.shape(), sizes);
  if (element_count(shape) == 0) return {result.dtype(), shape};
  const Index variables = index_variables("%i", to_shape(shape));
  const auto operands = [&](const Value& value, const Index& index, const Expr& guard) -> std::optional<Expr> {
    if (&value == &result) return std::nullopt;
    const auto slot = std::ranges::find(node.inputs, &value) - node.inputs.begin();
    return Expr::load(static_cast<int>(slot), value.dtype(), index, guard);
  };
  return interpret(compose(result, variables, operands), variables, shape, inputs, sizes);
}

}  // namespace eaves::ops
