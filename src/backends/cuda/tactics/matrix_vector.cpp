#include <algorithm>
#include <cmath>

#include "backends/cuda/tactics/filters.h"
#include "backends/cuda/tactics/layer_tactic.h"
#include "base/math.h"
#include "base/parallel.h"
#include "base/text.h"

namespace eaves::cuda {
namespace {

constexpr int64_t kThreads = 256;
constexpr int64_t kMostRows = 4;
constexpr int64_t kMostInFlight = 8;

/// The depth runs over taps and then channels, in vectors of 16 bytes. Each tap starts a new vector.
struct Depth {
  Multiply multiply;  ///< Without tensor cores, TF32 has nothing to offer.
  int64_t lanes, vectors_in_tap, vectors;

  explicit Depth(const Problem& problem)
      : multiply(problem.multiply == Multiply::Tf32 ? Multiply::Exact : problem.multiply),
        lanes(16 / operand_bytes(multiply)),
        vectors_in_tap(ceil_div(problem.layer.in_channels, lanes)),
        vectors(vectors_in_tap * problem.layer.taps()) {}
};

Tensor pack(const Layer& layer, const Depth& depth, const Filters& filters) {
  Tensor packed(DType::UInt8, {layer.out_channels, depth.vectors, 16});
  std::byte* const to = packed.mutable_data();
  parallel_for(layer.out_channels, [&](int64_t out) {
    std::vector<float> row(depth.vectors_in_tap * depth.lanes);
    for (int64_t tap = 0; tap < layer.taps(); ++tap) {
      filters.weights(out, tap, 0, row);
      store_operands(row, depth.multiply, to + 16 * (out * depth.vectors + tap * depth.vectors_in_tap));
    }
  });
  return packed;
}

void declare_reader(KernelWriter& writer, const Layer& layer, const Depth& depth, int64_t vectors_read) {
  Parameters parameters;
  const Expr row = parameters.add("row", layer.rows()->range.max);
  const Expr vector = floor_div(parameters.add_vector("vector", vectors_read * depth.lanes, depth.lanes), depth.lanes);
  const Index pixel = unflatten(row, {layer.images, layer.y.out, layer.x.out});
  const Index at = unflatten(vector, {layer.y.filter, layer.x.filter, depth.vectors_in_tap});
  const Expr channel = at[2] * depth.lanes + lane_variable(depth.lanes);
  const Expr wanted = less(row, layer.rows()) & less(vector, depth.vectors) & less(channel, layer.in_channels);
  const Expr value = layer.padded_input(writer, pixel[0], pixel[1] * layer.y.stride + at[0] * layer.y.dilation,
                                        pixel[2] * layer.x.stride + at[1] * layer.x.dilation, channel, wanted);
  const DType held = depth.multiply == Multiply::Int8 ? layer.input->dtype() : DType::Float32;
  writer.declare(text("using Input = {};", stored_type(held)));
  writer.reader("read_input", parameters, cast(held, value));
}

Kernel generate(const Problem& problem, int64_t split) {
  const Layer& layer = problem.layer;
  const Depth depth(problem);
  const int64_t in_flight = std::min(ceil_div(depth.vectors, split), kMostInFlight);
  const DType weight = operand_type(depth.multiply);
  KernelWriter writer(problem.match, *problem.site);
  writer.constants({{"kChannels", layer.out_channels},
                    {"kVectors", depth.vectors},
                    {"kMaxRows", layer.rows()->range.max},
                    {"kSplit", split},
                    {"kInFlight", in_flight}});
  writer.declare(
      text("using Weight = {};\nusing Sum = {};", stored_type(weight), stored_type(sum_type(depth.multiply))));
  writer.size("rows", layer.rows());
  add_weights(writer, layer, weight, text("rows of {}", to_string(weight)), std::bind_front(pack, layer, depth));
  add_bias(writer, layer, layer.out_channels);
  declare_reader(writer, layer, depth, round_up(depth.vectors, in_flight * split));
  layer.declare_row_epilogue(writer, 1, sum_type(depth.multiply));
  writer.set_arithmetic({.is_plain = true});
  return writer.finish("matrix_vector",
                       {.blocks = ceil_div(layer.out_channels, kThreads / split), .threads = kThreads});
}

class MatrixVectorTactic final : public LayerTactic {
 public:
  explicit MatrixVectorTactic(const Gpu& gpu) : LayerTactic("matrix-vector", gpu) {}

 private:
  bool takes(const Layer& layer, Multiply /*multiply*/) const override {
    const int64_t most_rows = layer.rows()->range.max;
    return layer.weights != nullptr && layer.groups == 1 && most_rows >= 1 && most_rows <= kMostRows;
  }

  std::vector<Candidate> offers(const std::shared_ptr<const Problem>& problem) const override {
    const Depth depth(*problem);
    const auto channels = static_cast<double>(problem->layer.out_channels);
    // Integers are multiplied four at a time, as they lie.
    const int64_t units = depth.multiply == Multiply::Int8 ? 2 : depth.lanes;
    const auto turn = static_cast<double>(units + problem->layer.rows()->range.max * (8 + 2 * units));
    std::vector<Candidate> candidates;
    for (int64_t split = 32; split <= kThreads && (split == 32 || split < 2 * depth.vectors); split *= 2) {
      const double threads = channels * static_cast<double>(split);
      const double compute_us =
          gpu().issue_us(threads * (50 + turn * static_cast<double>(ceil_div(depth.vectors, split))), threads);
      const double transfer_us = gpu().transfer_us(channels * 16 * static_cast<double>(depth.vectors));
      candidates.push_back({text("split {}", split), gpu().step_us() + std::hypot(compute_us, transfer_us),
                            [=] { return generate(*problem, split); }});
    }
    return candidates;
  }
};

}  // namespace

std::unique_ptr<Tactic> matrix_vector_tactic(const Gpu& gpu) { return std::make_unique<MatrixVectorTactic>(gpu); }

}  // namespace eaves::cuda
