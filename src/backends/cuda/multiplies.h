// What each kind of multiplication takes and gives.
#pragma once

#include "plan/backend.h"

namespace eaves::cuda {

/// The type in which weights are stored. So is the input, except that under Int8 it may be UInt8.
constexpr DType operand_type(Multiply multiply) {
  switch (multiply) {
    case Multiply::Fp16: return DType::Float16;
    case Multiply::Bf16: return DType::BFloat16;
    case Multiply::Int8: return DType::Int8;
    case Multiply::Fp8: return DType::Float8E4M3FN;
    case Multiply::Exact:
    case Multiply::Tf32: break;
  }
  return DType::Float32;
}

constexpr DType sum_type(Multiply multiply) { return multiply == Multiply::Int8 ? DType::Int32 : DType::Float32; }

constexpr bool has_8_bits(Multiply multiply) { return multiply == Multiply::Int8 || multiply == Multiply::Fp8; }
constexpr bool has_16_bits(Multiply multiply) { return multiply == Multiply::Fp16 || multiply == Multiply::Bf16; }
constexpr int64_t operand_bytes(Multiply multiply) { return has_8_bits(multiply) ? 1 : has_16_bits(multiply) ? 2 : 4; }

}  // namespace eaves::cuda
