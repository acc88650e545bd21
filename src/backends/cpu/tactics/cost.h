// The cost model, for a pair of cores of about 3 GHz. It has only to rank: timing corrects its scale.
#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "plan/backend.h"
#include "plan/layer_geometry.h"

namespace eaves::cpu {

inline constexpr double kStepMicroseconds = 1;
/// What loading, storing and interpreting an element of a map costs, in multiply-adds.
inline constexpr double kElementCost = 8;

double optimal(const Expr& size, const Site& site);

/// The time of so many arithmetic operations on one lane each, a multiply-add being one.
double arithmetic_us(double operations, const Kernels& kernels);

/// The time to read or write so many bytes of activations.
double moving_us(double bytes);

/// What any step pays: its start, moving what is not constant, and the nodes that do not loop.
double overhead_us(const Match& match, const Site& site, const Kernels& kernels);

/// That of a product whose multiply-adds take `busy_us`, and whose weights come from memory meanwhile.
double product_us(double busy_us, double weight_bytes);

/// The time to hand so many floats from one core to another.
double exchange_us(double floats);

double window_us(const LayerGeometry& layer, const Site& site, const Kernels& kernels);

/// A way to convolve, and what it takes.
struct Method {
  int64_t tile;       ///< Winograd's, or 1 for the direct method.
  Multiply multiply;  ///< Exact, Bf16 or Int8.
  double weight_bytes;
  double us;

  static Method of(const LayerGeometry& layer, int64_t tile, const Site& site, const Kernels& kernels,
                   Multiply multiply = Multiply::Exact);
};

}  // namespace eaves::cpu
