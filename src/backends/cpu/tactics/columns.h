// The interpreter runs vectors along a formula's last axis, its columns. These choose what that axis is.
#pragma once

#include "backends/cpu/expression/program.h"
#include "plan/backend.h"

namespace eaves::cpu {

/// Fewer columns are not worth a row's overhead.
inline constexpr int64_t kShortRow = 8;

/// Merges, cuts and reorders the axes, so that rows are long and need no arithmetic on each element's index.
void choose_columns(Formula& formula, const Site& site);

/// A sum that resamples the columns would work out a place for each term. Along another axis it does so once a row.
void avoid_gathers(Formula& formula, const Site& site);

/// Adds columns that run along the formula's reductions of `length` terms, a piece at a time, since a block would not
/// hold them all.
void fold_in_pieces(Formula& formula, const Expr& length);

}  // namespace eaves::cpu
