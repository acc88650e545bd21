#pragma once

#include "backends/cuda/codegen/kernel_writer.h"

namespace eaves::cuda {

/// One picture of what the specialised kernels compute: a window that slides over two axes of floats, with constant
/// weights. Convolutions and pools of one or two axes have it, and so has a product with a constant matrix, whose rows
/// are then the pixels of a single line.
struct Layer {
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

  /// How a kernel covers the result, which decides how far past the image it may ask for inputs.
  struct Reading {
    int64_t tile_y = 1, tile_x = 1;
    int64_t lanes = 1;
  };

  const Node* node = nullptr;
  const Value* input = nullptr;
  const Value* weights = nullptr;  ///< Null for a pool.
  const Value* bias = nullptr;     ///< May be null.
  Expr images = 1;
  Axis y, x;
  int64_t in_channels = 0, out_channels = 0, groups = 1;

  static std::optional<Layer> of(const Node& node);

  int64_t taps() const { return y.filter * x.filter; }
  /// The result's pixels, which are the rows of the implicit product.
  Expr rows() const { return images * y.out * x.out; }
  bool is_channelwise() const { return groups == in_channels; }
  /// The channels are innermost in it.
  Layout layout_for(const Value& input_or_output) const;

  /// Where a pixel's channel lies in the input or the output.
  Index index_in(const Value& input_or_output, const Expr& image, const Expr& at_y, const Expr& at_x,
                 const Expr& channel) const;
  Index output_index(const Expr& row, const Expr& channel) const;

  /// The input as a float, at coordinates that count the padding. Outside the image, or where `wanted` is false, it is
  /// what the layer ignores: 0, or minus infinity under a maximum.
  Expr padded_input(KernelWriter& writer, const Expr& image, const Expr& at_y, const Expr& at_x, const Expr& channel,
                    const Expr& wanted = Expr::boolean(true)) const;

  /// Declares kChannels, the window's constants such as kFilterY, images(), out_height() and out_width().
  void declare_geometry(KernelWriter& writer) const;
  /// Declares `read_input(args, image, y, x, group, values)`: a vector of padded_input(), with zeros past the last
  /// channel. Each channel is read `repeats` times in a row.
  void declare_reader(KernelWriter& writer, const Reading& reading, int64_t repeats = 1) const;
  /// Declares the epilogue for (row, group), or for (image, y, x, group). Its total includes the bias.
  void declare_row_epilogue(KernelWriter& writer, int64_t lanes) const;
  void declare_pixel_epilogue(KernelWriter& writer, int64_t lanes) const;
};

/// Whether a layer is a pool that takes the maximum.
bool takes_maximum(const Layer& layer);

}  // namespace eaves::cuda
