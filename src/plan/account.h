// What the builder records about a Compute step so that it can be explained: the meaning of Step::account.
#pragma once

#include "eaves/precision.h"
#include "plan/backend.h"

namespace eaves {

/// What a step does for one of its source nodes.
enum class Role : int64_t {
  Product,   ///< It is part of a convolution or product, if only of the weights.
  Computed,  ///< It is some other part of the kernel.
  Viewed,    ///< Nothing: strides express it.
};

/// Why a step is not part of the one before it.
enum class Apart : int64_t {
  First,       ///< There is none.
  Device,      ///< That one runs elsewhere, or the runtime steers it.
  Slower,      ///< A kernel for both was offered, and lost.
  Output,      ///< The tensor between them must be stored, as an output.
  Shared,      ///< Other steps read that tensor too.
  Layers,      ///< Both sum products.
  Gathers,     ///< Each of its results needs many of the other's, which different processors make.
  Rereads,     ///< It is a layer, which would repeat the other's work at each use of an element.
  Rearranged,  ///< The elements change places between the two.
  Joins,       ///< It waits for other steps too.
  NoKernel,
};

/// Counts are expressions, so that they serve for any request within the plan's ranges.
struct Account {
  Expr product_flops;  ///< Of its nodes that sum products.
  Expr other_flops;
  double product_ratio = 1;             ///< As in Arithmetic.
  Multiply multiply = Multiply::Exact;  ///< The least precise that the kernel uses.
  Multiply operands = Multiply::Exact;  ///< The same, or what its operands were rounded to before.
  Expr weight_bytes;                    ///< These two count what it must read or write, once.
  Expr activation_bytes;
  Expr tasks;                  ///< As in Kernel.
  std::vector<Role> roles;     ///< For each of Step::source_nodes.
  Apart apart = Apart::First;  ///< From the last of Step::after.

  static Account from(const Attributes& attributes);
  Attributes to_attributes() const;
};

Precision precision_of(Multiply multiply);
/// That of a step's products or, if it has none, of its result.
Precision precision_of(const Step& step);
bool has_eight_bit_layers(const Plan& plan);

}  // namespace eaves
