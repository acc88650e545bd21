#pragma once

#include "ops/checks.h"
#include "ops/reduce.h"

namespace eaves::ops {

inline constexpr EnumAttribute<Reduction, 5> kReduction{"reduction", {"sum", "mean", "product", "min", "max"}};

inline Op combiner_of(Reduction reduction, DType dtype) {
  switch (reduction) {
    case Reduction::Product: return Op::Mul;
    case Reduction::Min: return dtype == DType::Bool ? Op::And : Op::Min;
    case Reduction::Max: return dtype == DType::Bool ? Op::Or : Op::Max;
    default: return Op::Add;
  }
}

inline bool is_extremum(Reduction reduction) { return reduction == Reduction::Min || reduction == Reduction::Max; }

/// One operation for each element of the input.
inline Expr reduction_flops(const Node& node) { return product(node.inputs[0]->shape()); }

}  // namespace eaves::ops
