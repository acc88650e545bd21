// The cost model, for a pair of cores of about 3 GHz. It has only to rank: timing corrects its scale.
#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "plan/backend.h"
#include "plan/layer_geometry.h"

namespace eaves::cpu {

double optimal(const Expr& size, const Site& site);

/// The time of so many arithmetic operations on one lane each, a multiply-add being one.
double arithmetic_us(double operations, const Kernels& kernels);

/// What any step pays: its start, moving what is not constant, and the nodes that do not loop.
double overhead_us(const Match& match, const Site& site, const Kernels& kernels);

/// The time to hand so many floats from one core to another.
double exchange_us(double floats);

double window_us(const LayerGeometry& layer, const Site& site, const Kernels& kernels);

/// A way to convolve, and what it takes.
struct Method {
  int64_t tile;  ///< Winograd's, or 1 for the direct method.
  double weight_bytes;
  double us;

  static Method of(const LayerGeometry& layer, int64_t tile, const Site& site, const Kernels& kernels);
};

}  // namespace eaves::cpu
