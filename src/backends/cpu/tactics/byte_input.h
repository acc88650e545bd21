#pragma once

#include "backends/cpu/expression/program.h"
#include "plan/fusion.h"
#include "plan/layer_geometry.h"

namespace eaves::cpu {

/// A layer that reads bytes through the node before it, whose result then never exists. That node pads them with their
/// zero point, or dequantises them for a window.
struct ByteInput {
  LayerGeometry layer;  ///< Its input is the bytes, and its padding includes the node's.
  int64_t fill = 0;     ///< What the padding holds.
  Widening widening;

  /// That of the match's anchor, which reads its own operand unless the match covers the node before it.
  static ByteInput of(const Match& match, const Site& site);
};

/// A layer with each of its epilogues, and also with the node before it where that can join.
std::vector<Match> layer_matches(const LayerGeometry& layer, const Site& site);

}  // namespace eaves::cpu
