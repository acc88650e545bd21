#pragma once

#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/multiplies.h"
#include "plan/layer_geometry.h"

namespace eaves::cuda {

/// A layer, and how generated kernels read and write around it.
struct Layer : LayerGeometry {
  /// How a kernel covers the result, which decides how far past the image it may ask for inputs.
  struct Reading {
    int64_t tile_y = 1, tile_x = 1;
    int64_t lanes = 1;
  };

  static std::optional<Layer> of(const Node& node);

  /// Whether float32 holds its sums as well as their own type does. Those of integers must stay below 2^24.
  bool can_sum_in_floats() const;

  /// The channels are innermost in it.
  Layout layout_for(const Value& input_or_output) const;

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
  void declare_row_epilogue(KernelWriter& writer, int64_t lanes, DType total = DType::Float32) const;
  void declare_pixel_epilogue(KernelWriter& writer, int64_t lanes) const;
  /// The same for a pool, where `result_at` makes its element from a total of the kernel's own.
  void declare_pixel_epilogue(KernelWriter& writer, int64_t lanes, DType total,
                              const std::function<Expr(const Expr& total, const Index& index)>& result_at) const;
};

}  // namespace eaves::cuda
