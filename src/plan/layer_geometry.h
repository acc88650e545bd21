#pragma once

#include "ir/graph.h"

namespace eaves {

/// One picture of what the specialised kernels compute: a window that slides over two axes of floats, with constant
/// weights. Convolutions and pools of one or two axes have it, and so has a product with a constant matrix, whose rows
/// are then the pixels of a single line.
struct LayerGeometry {
  struct Axis {
    Expr in = 1, out = 1;
    int64_t filter = 1, stride = 1, dilation = 1;
    Expr pad_before = 0, pad_after = 0;

    int64_t reach() const { return (filter - 1) * dilation + 1; }
    /// How many inputs, padding included, lie under a run of outputs.
    template <class Size>
    Size span(const Size& outputs) const {
      return (outputs - 1) * stride + reach();
    }
    bool is_pointwise() const { return filter == 1 && stride == 1 && pad_before == 0 && pad_after == 0; }
  };

  const Node* node = nullptr;
  const Value* input = nullptr;
  const Value* weights = nullptr;  ///< Null for a pool.
  const Value* bias = nullptr;     ///< May be null.
  Expr images = 1;
  Axis y, x;
  int64_t in_channels = 0, out_channels = 0, groups = 1;

  static std::optional<LayerGeometry> of(const Node& node);
  /// The same over 8-bit integers: a contraction that sums them in Int32, or a pool that takes their maximum.
  static std::optional<LayerGeometry> of_integers(const Node& node);

  int64_t taps() const { return y.filter * x.filter; }
  /// The result's pixels, which are the rows of the implicit product.
  Expr rows() const { return images * y.out * x.out; }
  bool is_channelwise() const { return groups == in_channels; }

  /// Where a pixel's channel lies in the input or the output.
  Index index_in(const Value& input_or_output, const Expr& image, const Expr& at_y, const Expr& at_x,
                 const Expr& channel) const;
  Index output_index(const Expr& row, const Expr& channel) const;
};

/// That of a contraction as it will be once its weights are constant.
std::optional<LayerGeometry> geometry_to_price(const Node& node);

/// Whether a layer is a pool that takes the maximum.
bool takes_maximum(const LayerGeometry& layer);

}  // namespace eaves
