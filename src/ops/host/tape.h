// An expression as straight code and loops over registers, each of which holds a value for a block of positions.
#pragma once

#include "ops/evaluator.h"

namespace eaves::ops {

struct Instruction {
  Op op = Op::Constant;
  DType dtype = DType::Int64;          ///< Of the result. Float64 where floats are not to be rounded.
  DType operand_dtype = DType::Int64;  ///< Of the first operand.
  int result = 0;
  std::vector<int> operands;  ///< A Reduce has its variable and its body's result.
  /// Whether it is the same for all positions, and so is computed once.
  bool uniform = true;
  /// Whether a uniform result is then copied to all positions, for users that are not uniform.
  bool spreads = false;

  Scalar constant{};
  int slot = 0;
  Op combiner = Op::Add;
  int64_t extent = 0;
  std::vector<Instruction> body;
};

struct Tape {
  /// Each instruction is in the outermost loop that it can be in. Register i is index variable i.
  std::vector<Instruction> code;
  int registers = 0;
  int result = 0;
};

Tape compile_tape(const Expr& element, const Index& variables, const Bindings& sizes, Rounding rounding);

}  // namespace eaves::ops
