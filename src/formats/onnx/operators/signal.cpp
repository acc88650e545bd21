// Fourier transforms and their windows. They compute in float64: a spectrum's small values are differences of large
// ones.
#include <numbers>

#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "ops/elementwise.h"

namespace eaves::onnx {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

Expr real(const Expr& x) { return cast(DType::Float64, x); }

struct Transform {
  Expr length;
  bool is_inverse = false;
  /// A forward transform gives only the first half of the spectrum. An inverse one takes that, and gives real numbers.
  bool is_one_sided = false;
};

/// Transforms [outer, samples, inner, 1 or 2] along the samples, which are cut or padded to the transform's length.
Value* fourier(Graph& graph, Value* signal, const Transform& transform) {
  const auto& [length, is_inverse, is_one_sided] = transform;
  const Shape& shape = signal->shape();
  require(shape[3] == 1 || shape[3] == 2, "the last axis of its input must have size 1 or 2, not {}",
          to_string(shape[3]));
  const Expr angle = real(Expr::argument(0, DType::Int64)) * (is_inverse ? kTurn : -kTurn) / real(length);
  Value* roots =
      ops::generate(graph, {length, 2},
                    select(equal(Expr::argument(1, DType::Int64), 0), unary(Op::Cos, angle), unary(Op::Sin, angle)));

  const Expr half = floor_div(length, 2) + 1;
  const bool gives_reals = transform.is_inverse && transform.is_one_sided;
  const auto term = [&](Reader& at, const Index& i, const Index& k) {
    const Expr phase = floor_mod(i[1] * k[0], transform.length);
    Expr value = real(at(signal, {i[0], k[0], i[2], 0})) * at(roots, {phase, i[3]});
    if (shape[3] == 2) {
      const Expr cross = real(at(signal, {i[0], k[0], i[2], 1})) * at(roots, {phase, 1 - i[3]});
      value = value + select(equal(i[3], 0), -cross, cross);
    }
    // A frequency also stands for its mirror image, unless it is its own.
    if (gives_reals) value = select(equal(floor_mod(2 * k[0], transform.length), 0), value, value * 2);
    return transform.is_inverse ? value / real(transform.length) : value;
  };
  const Shape result = {shape[0], is_one_sided && !is_inverse ? half : length, shape[2], gives_reals ? 1 : 2};
  return converted(graph,
                   ops::indexed_reduce(graph, result, Op::Add, {min(shape[1], gives_reals ? half : length)}, term),
                   signal->dtype());
}

Expr dft_axis(const Call& call, int rank) {
  if (call.input("axis") == nullptr) {
    const int64_t axis = call.has("axis") ? call.axis("axis", rank) : rank - 2;
    require(axis < rank - 1, "it cannot transform along the last axis, which holds the parts of complex numbers");
    return axis;
  }
  const Shape axes = call.symbolic_axes("axis", rank);
  require(axes.size() == 1 && axes[0] != rank - 1, "its 'axis' must name one axis before the last");
  return axes[0];
}

Results lower_dft(const Call& call) {
  Graph& graph = call.graph();
  Value* input = call.floats("input", 2);
  const Expr axis = dft_axis(call, input->rank());
  Shape shape = part(input->shape(), 0, input->rank() - 1);
  const Shape lines = around(shape, axis);
  Transform transform{lines[1], call.flag("inverse"), call.flag("onesided")};
  if (transform.is_inverse && transform.is_one_sided) transform.length = 2 * lines[1] - 2;
  if (call.has("dft_length")) transform.length = call.size("dft_length");

  Value* result = fourier(graph, reshaped(graph, input, joined({lines, {input->shape().back()}})), transform);
  for (int64_t other = 0; other < std::ssize(shape); ++other)
    shape[other] = select(equal(axis, other), result->shape()[1], shape[other]);
  return {reshaped(graph, result, joined({shape, {result->shape().back()}}))};
}

Results lower_stft(const Call& call) {
  Graph& graph = call.graph();
  Value* signal = call.floats_of_rank("signal", 3);
  const Shape& shape = signal->shape();
  const Expr step = call.size("frame_step");
  require(!always(less_equal(step, 0)), "its 'frame_step' must be positive");
  Expr length = call.has("window") ? call.floats_of_rank("window", 1)->shape()[0] : shape[1];
  if (call.has("frame_length")) length = call.size("frame_length");
  Value* window = call.shaped("window", {length});
  const Expr count = floor_div(shape[1] - length, step) + 1;

  Value* frames = ops::indexed(graph, {shape[0], count, length, shape[2]}, [&](Reader& at, const Index& i) {
    const Expr value = real(at(signal, {i[0], i[1] * step + i[2], i[3]}));
    return window != nullptr ? value * real(at(window, {i[2]})) : value;
  });
  Value* spectra = fourier(graph, reshaped(graph, frames, {shape[0] * count, length, 1, shape[2]}),
                           {.length = length, .is_one_sided = call.flag("onesided")});
  return {converted(graph, reshaped(graph, spectra, {shape[0], count, spectra->shape()[1], 2}), signal->dtype())};
}

/// a - b cos x + c cos 2x
Lowering cosine_window(double a, double b, double c) {
  return [=](const Call& call) -> Results {
    const Expr size = call.size("size");
    const Expr x = real(Expr::argument(0, DType::Int64)) * kTurn / real(call.flag("periodic") ? size : size - 1);
    const Expr value = a - unary(Op::Cos, x) * b + unary(Op::Cos, x * 2) * c;
    return {ops::generate(call.graph(), {size}, cast(call.dtype("output_datatype"), value))};
  };
}

Results lower_general_hamming(const Call& call) {
  return cosine_window(call.real("alpha"), call.real("beta"), 0)(call);
}

/// Triangles between the frequencies of evenly spaced pitches.
Results lower_mel_weight_matrix(const Call& call) {
  const Expr bins = call.size("num_mel_bins");
  const Expr length = call.size("dft_length");
  const auto scalar = [&](Reader& at, std::string_view name) { return real(at(call.shaped(name, {}), {})); };
  Value* edges = ops::indexed(call.graph(), {bins + 2}, [&](Reader& at, const Index& i) {
    constexpr double kCornerHertz = 700;
    const Expr low = unary(Op::Log1p, scalar(at, "lower_edge_hertz") / kCornerHertz);
    const Expr high = unary(Op::Log1p, scalar(at, "upper_edge_hertz") / kCornerHertz);
    const Expr hertz = unary(Op::Expm1, low + (high - low) / real(bins + 2) * real(i[0])) * kCornerHertz;
    return unary(Op::Floor, real(length + 1) * hertz / scalar(at, "sample_rate"));
  });
  return {ops::indexed(call.graph(), {floor_div(length, 2) + 1, bins}, [&](Reader& at, const Index& i) {
    const Expr x = real(i[0]);
    const Expr peak = at(edges, {i[1] + 1});
    const Expr foot = select(less(x, peak), at(edges, {i[1]}), at(edges, {i[1] + 2}));
    const Expr slope = select(equal(foot, peak), 0, max((x - foot) / (peak - foot), 0));
    return cast(call.dtype("output_datatype"), select(equal(x, peak), 1, slope));
  })};
}

}  // namespace

std::vector<Operator> signal_operators() {
  constexpr std::string_view kWindow = "output_datatype=1 periodic=1";
  constexpr std::string_view kQuadratic = "Takes time quadratic in the transform's length.";
  return {
      {"BlackmanWindow", 17, "size", kWindow, cosine_window(0.42, 0.5, 0.08)},
      {"DFT", 17, "input dft_length?", "axis=1 inverse=0 onesided=0", lower_dft, kQuadratic},
      {"DFT", 20, "input dft_length? axis?", "inverse=0 onesided=0", lower_dft},
      {"HammingWindow", 17, "size", kWindow, cosine_window(25.0 / 46, 21.0 / 46, 0)},
      {"HammingWindow", 29, "size", "alpha=0.54 beta=0.46 output_datatype=1 periodic=1", lower_general_hamming},
      {"HannWindow", 17, "size", kWindow, cosine_window(0.5, 0.5, 0)},
      {"MelWeightMatrix", 17, "num_mel_bins dft_length sample_rate lower_edge_hertz upper_edge_hertz",
       "output_datatype=1", lower_mel_weight_matrix},
      {"STFT", 17, "signal frame_step window? frame_length?", "onesided=1", lower_stft, kQuadratic},
  };
}

}  // namespace eaves::onnx
