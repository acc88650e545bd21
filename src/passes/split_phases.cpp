// With a stride of s, every s-th result of a transposed convolution along an axis comes from the same few taps. Each
// of these phases is a plain convolution, so one convolution computes them all as channels, which are then interleaved.
#include <algorithm>

#include "base/math.h"
#include "ops/movement.h"
#include "ops/window.h"
#include "passes/pass_list.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

/// Along one axis, position `q` of phase `r` is result `q * stride + r - shift`, and reads inputs `q + first` to
/// `q + last`.
struct Phases {
  int64_t stride, shift, first, last;
  int64_t leading_zeros;  ///< The filter, behind this many zeros, is cut into taps() runs of `stride`.

  static Phases shifted(int64_t size, int64_t stride, int64_t pad, int64_t shift) {
    const int64_t last = ceil_div(pad - shift, stride);
    return {stride, shift, ceil_div(pad - shift - (size - 1), stride), last, last * stride - (pad - shift)};
  }

  /// A shift costs one more position, which pays if it saves a tap.
  static Phases of(int64_t size, int64_t stride, int64_t pad) {
    const Phases plain = shifted(size, stride, pad, 0);
    const Phases tight = shifted(size, stride, pad, floor_mod(pad, stride));
    return tight.taps() < plain.taps() ? tight : plain;
  }

  int64_t taps() const { return last - first + 1; }
};

int64_t phase_count(std::span<const Phases> axes) {
  int64_t count = 1;
  for (const Phases& axis : axes) count *= axis.stride;
  return count;
}

/// From [in, out, window...] to [phases... * out, in, taps...].
Value* phase_weights(Graph& graph, Value* weights, std::span<const Phases> axes) {
  const Shape shape = weights->shape();
  Shape before(2), after(2), runs{shape[0], shape[1]}, starts(2), result{shape[1] * phase_count(axes), shape[0]};
  Dims steps{1, 1}, phase_axes, tap_axes{1, 0};
  for (const Phases& axis : axes) {
    after.push_back(axis.taps() * axis.stride - axis.leading_zeros - shape[before.size()]);
    before.emplace_back(axis.leading_zeros);
    tap_axes.push_back(std::ssize(runs));
    phase_axes.push_back(std::ssize(runs) + 1);
    runs.insert(runs.end(), {axis.taps(), axis.stride});
    starts.insert(starts.end(), {axis.taps() - 1, 0});
    steps.insert(steps.end(), {-1, 1});
    result.emplace_back(axis.taps());
  }
  phase_axes.insert(phase_axes.end(), tap_axes.begin(), tap_axes.end());

  Value* zero = graph.add_constant(Tensor(weights->dtype(), {}));
  Value* cut = ops::reshape(graph, ops::pad(graph, weights, before, after, ops::PadMode::Constant, zero), runs);
  Value* mirrored = ops::slice(graph, cut, starts, steps, runs);
  return folded(graph, ops::reshape(graph, ops::transpose(graph, mirrored, phase_axes), result));
}

Value* phase_bias(Graph& graph, Value* bias, int64_t phases) {
  const Expr channels = bias->shape()[0];
  return ops::reshape(graph, ops::broadcast(graph, bias, {phases, channels}), {channels * phases});
}

/// From [batch, phases... * channels, positions...] to [batch, channels, positions * phases...].
Value* interleave(Graph& graph, Value* phases, std::span<const Phases> axes, const Expr& channels) {
  const Shape& shape = phases->shape();
  const int64_t count = std::ssize(axes);
  Shape apart{shape[0]};
  Shape joined{shape[0], channels};
  Dims order{0, count + 1};
  for (int64_t axis = 0; axis < count; ++axis) {
    apart.emplace_back(axes[axis].stride);
    joined.push_back(shape[axis + 2] * axes[axis].stride);
    order.insert(order.end(), {count + 2 + axis, 1 + axis});
  }
  apart.push_back(channels);
  apart.insert(apart.end(), shape.begin() + 2, shape.end());
  return ops::reshape(graph, ops::transpose(graph, ops::reshape(graph, phases, apart), order), joined);
}

Value* split(Graph& graph, const Node& node) {
  if (!node.is(ops::kConvTranspose) || !node.inputs[1]->constant || !is_float(node.output()->dtype()) ||
      ops::groups_of(node) != 1)
    return nullptr;
  const ops::Window window = ops::Window::of(node);
  const auto pads_before = static_dims(window.pads_before);
  const auto pads_after = static_dims(window.pads_after);
  if (!pads_before || !pads_after || std::ranges::max(window.dilations) != 1) return nullptr;

  std::vector<Phases> axes;
  ops::Window plain{.strides = Dims(window.size.size(), 1), .dilations = window.dilations};
  Shape starts(2);
  for (size_t i = 0; i < window.size.size(); ++i) {
    const Phases& axis = axes.emplace_back(Phases::of(window.size[i], window.strides[i], (*pads_before)[i]));
    const int64_t overhang = window.size[i] - (*pads_before)[i] - (*pads_after)[i] + axis.shift;
    plain.size.push_back(axis.taps());
    plain.pads_before.emplace_back(std::max<int64_t>(-axis.first, 0));
    plain.pads_after.emplace_back(std::max<int64_t>(ceil_div(overhang, axis.stride) - 1 + axis.last, 0));
    starts.emplace_back(axis.shift + std::max<int64_t>(axis.first, 0) * axis.stride);
  }

  const Shape& shape = node.output()->shape();
  if (std::ranges::count(shape, Expr(0)) > 0) return nullptr;
  Value* bias = node.inputs.size() > 2 ? phase_bias(graph, node.inputs[2], phase_count(axes)) : nullptr;
  Value* phases = ops::conv(graph, node.inputs[0], phase_weights(graph, node.inputs[1], axes), bias, plain, 1);
  return ops::slice(graph, interleave(graph, phases, axes, shape[1]), starts, Dims(shape.size(), 1), shape);
}

}  // namespace

bool split_phases(Graph& graph) { return rewrite(graph, split); }

}  // namespace eaves::passes
