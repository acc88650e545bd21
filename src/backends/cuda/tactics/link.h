// The pieces of matches that hold several layers.
#pragma once

#include "backends/cuda/tactics/layer.h"

namespace eaves::cuda {

/// A layer and the elementwise nodes after it.
struct Link {
  Layer layer;
  Match match;

  const Value& result() const { return *match.outputs[0]; }
  /// The one node that reads the result, if it is all that does and needs a step. Otherwise null.
  const Node* sole_reader(const Site& site) const;
  /// Whether the epilogue needs nothing that comes of `first`, but for its own layer's sums.
  bool can_follow(const Node& first, const Site& site) const;
  /// Whether it reads or gives 8 bits.
  bool is_quantised() const;
  /// Whether the result never falls as the layer's sum rises. For one that requantised() gives.
  bool never_falls() const;
};

using Links = std::vector<Link>;

/// A layer with each of the epilogues that it may have.
Links links_from(const Layer& layer, const Site& site);

/// A layer with the longest epilogue that is a function of its sums alone.
Link activated(const Layer& layer, const Site& site);

/// The same, except that a quantised one may also read constants that vary by channel alone.
Link requantised(const Layer& layer, const Site& site);

Match match_of(const Links& links, const Site& site);

/// The layer of a node that needs a step, multiplies as given, and mixes all the channels of single pixels.
std::optional<Layer> pointwise_layer(const Node* node, Multiply multiply, const Site& site);

}  // namespace eaves::cuda
