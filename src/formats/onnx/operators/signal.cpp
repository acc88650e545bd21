// Fourier transforms and their windows.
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

/// The prime factors of a fixed length, ascending. Any other length is one factor.
Shape factors_of(const Expr& length) {
  Shape factors;
  int64_t rest = length.constant().value_or(0);
  for (int64_t prime = 2; prime * prime <= rest; ++prime)
    for (; rest % prime == 0 && rest > prime; rest /= prime) factors.emplace_back(prime);
  factors.push_back(factors.empty() ? length : rest);
  return factors;
}

/// One pass of Stockham's algorithm. It turns each transform along axis 0 of [length, 2, lines] into `radix` shorter
/// ones, which it lines up along the last axis. Neighbours there share their factors, so they make good vectors.
/// `roots` has the roots of unity of a multiple of that length.
Value* split_transform(Graph& graph, Value* data, const Expr& radix, Value* roots) {
  const Expr length = data->shape()[0];
  const Expr lines = data->shape()[2];
  const Expr shorter = radix == length ? 1 : floor_div(length, radix);
  const Expr spacing = roots->shape()[0] == length ? 1 : floor_div(roots->shape()[0], length);
  const auto term = [&](Reader& at, const Index& i, const Index& k) {
    const Expr sample = k[0] * shorter + i[0];
    const Expr phase = floor_mod(i[2] * sample, length) * spacing;
    const Expr cross = real(at(roots, {phase, 1 - i[1]}));
    return real(at(data, {sample, 0, i[3]})) * real(at(roots, {phase, i[1]})) +
           real(at(data, {sample, 1, i[3]})) * select(equal(i[1], 0), -cross, cross);
  };
  Value* sums = ops::indexed_reduce(graph, {shorter, 2, radix, lines}, Op::Add, {radix}, term);
  return reshaped(graph, converted(graph, sums, data->dtype()), {shorter, 2, radix * lines});
}

/// The signal as [length, 2, outer, inner]: complex numbers, cut or padded to the transform's length. Half a spectrum
/// gets its mirror image.
Value* whole_signal(Graph& graph, Value* signal, const Transform& transform) {
  const Shape& shape = signal->shape();
  return ops::indexed(graph, {transform.length, 2, shape[0], shape[2]}, [&](Reader& at, const Index& i) {
    const auto sample = [&](const Expr& position) { return widened(at.padded(signal, {i[2], position, i[3], i[1]})); };
    if (!transform.is_inverse || !transform.is_one_sided) return sample(i[0]);
    const Expr is_mirrored = less(transform.length, 2 * i[0]);
    const Expr value = sample(select(is_mirrored, transform.length - i[0], i[0]));
    return select(is_mirrored & equal(i[1], 1), -value, value);
  });
}

/// Transforms [outer, samples, inner, 1 or 2] along the samples. Each pass sums in float64.
Value* fourier(Graph& graph, Value* signal, const Transform& transform) {
  const Expr& length = transform.length;
  const Shape& shape = signal->shape();
  require(shape[3] == 1 || shape[3] == 2, "the last axis of its input must have size 1 or 2, not {}",
          to_string(shape[3]));
  Value* data = reshaped(graph, whole_signal(graph, signal, transform), {length, 2, shape[0] * shape[2]});
  const Expr angle = real(Expr::argument(0, DType::Int64)) * (transform.is_inverse ? kTurn : -kTurn) / real(length);
  const Expr root = select(equal(Expr::argument(1, DType::Int64), 0), unary(Op::Cos, angle), unary(Op::Sin, angle));
  Value* roots = ops::generate(graph, {length, 2}, cast(data->dtype(), root));
  for (const Expr& radix : factors_of(length)) data = split_transform(graph, data, radix, roots);
  data = reshaped(graph, data, {2, length, shape[0], shape[2]});

  const bool gives_reals = transform.is_inverse && transform.is_one_sided;
  const Expr count = transform.is_one_sided && !transform.is_inverse ? floor_div(length, 2) + 1 : length;
  return ops::indexed(graph, {shape[0], count, shape[2], gives_reals ? 1 : 2}, [&](Reader& at, const Index& i) {
    const Expr sum = at(data, {i[3], i[1], i[0], i[2]});
    const Expr value = transform.is_inverse ? sum / cast(data->dtype(), length) : sum;
    // In a real signal's spectrum, a frequency that is its own mirror image is real.
    const Expr is_zero = Expr::boolean(shape[3] == 1) & equal(i[3], 1) & equal(floor_mod(2 * i[1], length), 0);
    return cast(signal->dtype(), select(is_zero, 0, value));
  });
}

int64_t dft_axis(const Call& call, int rank) {
  const Dims axes = call.input("axis") != nullptr ? call.axes("axis", rank)
                                                  : Dims{call.has("axis") ? call.axis("axis", rank) : rank - 2};
  require(axes.size() == 1 && axes[0] < rank - 1,
          "its 'axis' must name one axis before the last, which holds the parts of complex numbers");
  return axes[0];
}

Results lower_dft(const Call& call) {
  Graph& graph = call.graph();
  Value* input = call.floats("input", 2);
  const int64_t axis = dft_axis(call, input->rank());
  const Shape shape = part(input->shape(), 0, input->rank() - 1);
  const Shape lines = around(shape, axis);
  Transform transform{lines[1], call.flag("inverse"), call.flag("onesided")};
  if (transform.is_inverse && transform.is_one_sided) transform.length = 2 * lines[1] - 2;
  if (call.has("dft_length")) transform.length = call.size("dft_length");

  Value* result = fourier(graph, reshaped(graph, input, joined({lines, {input->shape().back()}})), transform);
  return {reshaped(graph, result, joined({with_axis(shape, axis, result->shape()[1]), {result->shape().back()}}))};
}

Results lower_stft(const Call& call) {
  Graph& graph = call.graph();
  // PyTorch exports a real signal without the last axis.
  Value* signal = call.input("signal")->rank() == 2
                      ? reshaped(graph, call.floats("signal"), joined({call.input("signal")->shape(), {1}}))
                      : call.floats_of_rank("signal", 3);
  const Shape& shape = signal->shape();
  const Expr step = call.size("frame_step");
  require(!always(less_equal(step, 0)), "its 'frame_step' must be positive");
  Expr length = call.has("window") ? call.floats_of_rank("window", 1)->shape()[0] : shape[1];
  if (call.has("frame_length")) length = call.size("frame_length");
  Value* window = call.shaped("window", {length});
  const Expr count = floor_div(shape[1] - length, step) + 1;

  Value* frames = ops::indexed(graph, {shape[0], count, length, shape[2]}, [&](Reader& at, const Index& i) {
    const Expr value = widened(at(signal, {i[0], i[1] * step + i[2], i[3]}));
    return window != nullptr ? value * cast(value.dtype(), at(window, {i[2]})) : value;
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
  constexpr std::string_view kQuadratic = "A length that is prime, or not fixed, takes quadratic time.";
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
