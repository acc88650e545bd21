// Winograd's method on floats, and on bytes.
#include "backends/cpu/operations/infinities.h"
#include "backends/cpu/operations/tiled_convolution.h"

namespace eaves::cpu {
namespace {

class FloatConvolution final : public TiledConvolution {
 public:
  FloatConvolution(const Geometry& geometry, int64_t tile, const Step& /*step*/, const Call& call, const Sink& sink)
      : TiledConvolution(geometry, tile, geometry.in_channels, call.kernels.panel, call, sink),
        transforms_(tile == 2 ? call.kernels.winograd2 : call.kernels.winograd4) {}

 private:
  Pixels<float> floats_of(int64_t tile) const { return pixels_of(tile, zero_line(1, 0, g_.in_channels)); }

  void transform_input(const Batch& batch, int64_t tile) const override {
    batch.is_finite[tile - batch.first] =
        transforms_.input({floats_of(tile).data(), g_.in_channels, tile_ * g_.x.pitch,
                           batch.transformed + (tile - batch.first) * batch.pitch, batch.position_pitch});
  }

  void multiply(const Product& product) const override { call_.kernels.multiply(product); }

  void transform_output(const Batch& batch, int64_t tile, int64_t block, const WinogradOutput& output) const override {
    if (batch.is_finite[tile - batch.first]) return transforms_.output(output);
    write_with_infinities(output, tile, block);
  }

  void write_with_infinities(const WinogradOutput& output, int64_t tile, int64_t block) const {
    std::array<float, kLargestTile * kLargestTile * kWinogradBlock> sums{};
    WinogradOutput bare = output;
    bare.out = {sums.data(), kWinogradBlock};
    bare.line_rows = tile_;
    transforms_.output(bare);
    const Pulls* const signs = reinterpret_cast<const Pulls*>(call_.inputs[2]) + block * g_.in_channels * 9;
    restore_infinities(floats_of(tile).data(), g_.in_channels, signs, tile_, sums.data());
    for (int64_t y = 0; y < output.lines; ++y)
      call_.kernels.add_into(part_of(output.out, y * output.line_rows, 0),
                             {&sums[y * tile_ * kWinogradBlock], kWinogradBlock}, {}, output.pixels, output.channels);
  }

  const WinogradKernels& transforms_;
};

/// Transformed inputs and weights have 16 bits, so a word holds two channels.
class IntegerConvolution final : public TiledConvolution {
 public:
  IntegerConvolution(const Geometry& geometry, int64_t tile, const Step& step, const Call& call, const Sink& sink)
      : TiledConvolution(geometry, tile, ceil_div(geometry.in_channels, 2), call.kernels.dots->panel, call, sink),
        transforms_(tile == 2 ? call.kernels.winograd2 : call.kernels.winograd4),
        is_signed_(step.inputs[0].dtype == DType::Int8) {
    thread_local Scratch scratch;
    padding_ = scratch.reserve<std::byte>(geometry.in_channels);
    std::fill_n(padding_, geometry.in_channels, std::byte{fill_of(step)});
  }

 private:
  void transform_input(const Batch& batch, int64_t tile) const override {
    transforms_.integer_input({pixels_of(tile, padding_).data(), is_signed_, g_.in_channels,
                               reinterpret_cast<int16_t*>(batch.transformed + (tile - batch.first) * batch.pitch),
                               2 * batch.position_pitch});
  }

  void multiply(const Product& product) const override {
    thread_local Scratch scratch;
    const std::byte** const rows = scratch.reserve<const std::byte*>(product.rows);
    for (int64_t row = 0; row < product.rows; ++row)
      rows[row] = reinterpret_cast<const std::byte*>(product.a.data + row * product.a.pitch);
    call_.kernels.dots->shorts.multiply({.a = rows,
                                         .b = reinterpret_cast<const Word*>(product.b.data),
                                         .rows = product.rows,
                                         .columns = product.columns,
                                         .depth = product.depth,
                                         .sums = reinterpret_cast<Word*>(product.out.data),
                                         .pitch = product.out.pitch});
  }

  void transform_output(const Batch& /*batch*/, int64_t /*tile*/, int64_t /*block*/,
                        const WinogradOutput& output) const override {
    transforms_.integer_output(output);
  }

  const WinogradKernels& transforms_;
  bool is_signed_;
  std::byte* padding_;
};

}  // namespace

std::unique_ptr<Operation> winograd_operation(const Step& step, const Kernels& kernels) {
  if (is_byte(step.inputs[0].dtype)) return std::make_unique<TiledOperation<IntegerConvolution>>(step, kernels);
  return std::make_unique<TiledOperation<FloatConvolution>>(step, kernels);
}

}  // namespace eaves::cpu
