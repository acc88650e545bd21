#include "api/preparation.h"

#include <array>

#include "base/elements.h"
#include "ops/elementwise.h"
#include "ops/indexed.h"

namespace eaves::api {
namespace {

using ops::Reader;

Expr real(const Expr& number) { return cast(DType::Float32, number); }

/// How one axis of a frame maps to that of the result.
struct Axis {
  Expr source;   ///< The frame's size.
  Expr size;     ///< The result's.
  Expr content;  ///< How much of that is not border.
  Expr step;     ///< From one pixel of the result to the next, in those of the frame.
  Expr taps;     ///< The most that one of them blends.

  Expr border() const { return floor_div(size - content, 2); }
  Expr radius() const { return max(step, 1.0); }
  /// The middle of the content lies over the middle of the frame.
  Expr centre(const Expr& pixel) const {
    return (real(2 * (pixel - border()) + 1 - content) * step + real(source)) * 0.5;
  }
  /// The clamp also gives it a range, which lets kernels index in 32 bits.
  Expr first_tap(const Expr& pixel) const {
    return clamp(cast(DType::Int64, centre(pixel) - radius() + 0.5), 0, source);
  }

  Expr blends(const Expr& pixel, const Expr& tap) const {
    return less(first_tap(pixel) + tap, source) & in_bounds(pixel - border(), content);
  }
  /// Before normalising, and only where it blends.
  Expr weight(const Expr& pixel, const Expr& tap) const {
    return max(radius() - unary(Op::Abs, real(first_tap(pixel)) + 0.5 - centre(pixel) + real(tap)), 0.0);
  }
};

/// For rows and columns.
std::array<Axis, 2> fitted(const std::array<Expr, 2>& sources, const std::array<Expr, 2>& sizes, Resize resize) {
  std::array<Axis, 2> axes;
  for (size_t i = 0; i < 2; ++i) {
    const Expr source = max(sources[i], 1);
    const Expr other = max(sources[1 - i], 1);
    const Expr other_taps = ceil_div(2 * other, sizes[1 - i]);
    Axis& axis = axes[i] = {sources[i], sizes[i], sizes[i]};
    if (resize == Resize::Letterbox)
      axis.content = clamp(floor_div(2 * source * sizes[1 - i] + other, 2 * other), 1, sizes[i]);
    axis.step = real(source) / real(axis.content);
    axis.taps = ceil_div(2 * source, axis.content);
    if (resize == Resize::Crop) {
      axis.step = min(axis.step, real(other) / real(sizes[1 - i]));
      axis.taps = min(axis.taps, other_taps);
    }
    // This never binds, but the ranges alone would allow for a whole frame in one pixel.
    if (resize == Resize::Letterbox) axis.taps = min(axis.taps, 2 * max(other_taps, ceil_div(2 * source, sizes[i])));
    axis.taps = max(axis.taps, 2);
  }
  return axes;
}

/// Resizes the axis at `position` of a picture of `shape`, whose levels `read` gives where they are wanted.
Value* resample(Graph& graph, Shape shape, size_t position, const Axis& axis, const FrameFormat& format,
                const std::function<Expr(Reader&, const Index&, const Expr& wanted)>& read) {
  shape[position] = axis.size;
  Value* sums =
      ops::indexed_reduce(graph, shape, Op::Add, {axis.taps}, [&](Reader& at, const Index& i, const Index& k) {
        const Expr& pixel = i[position];
        const Index tap = ops::with_axis(i, static_cast<int64_t>(position), axis.first_tap(pixel) + k[0]);
        return real(read(at, tap, axis.blends(pixel, k[0]))) * axis.weight(pixel, k[0]);
      });
  Shape line(shape.size() - position, 1);
  line.front() = axis.size;
  Value* totals = ops::indexed_reduce(graph, line, Op::Add, {axis.taps}, [&](Reader&, const Index& i, const Index& k) {
    return select(axis.blends(i[0], k[0]), axis.weight(i[0], k[0]), real(0));
  });
  // The border's totals are 0.
  const auto level = [&](const Expr& sum, const Expr& total) {
    return cast(format.dtype, sum / max(total, 1e-6) + 0.5);
  };
  return ops::map(graph, level, sums, totals);
}

/// The level of red, green or blue for `channel` 0, 1 or 2; of grey if the model has one channel.
Expr level_of(const std::function<Expr(const Expr&)>& stored, const std::string& order, const Expr& channel,
              const Expr& channels) {
  if (order == "y") return stored(0);
  const auto colour = [&](const Expr& which) { return stored(order[0] == 'r' ? which : 2 - which); };
  if (channels == 3) return colour(channel);
  return luma(cast(DType::Int32, colour(0)), cast(DType::Int32, colour(1)), cast(DType::Int32, colour(2)));
}

Value* normalise(Graph& graph, Value* levels, double full_scale, const PreparedForm& form,
                 const PictureOptions& options) {
  const DType dtype = form.type.dtype;
  if (levels->dtype() == dtype) return levels;
  if (!is_float(dtype))
    return ops::map(graph, [&](const Expr& x) { return cast(dtype, real(x) * (255 / full_scale) + 0.5); }, levels);

  std::vector<double> gains;
  std::vector<double> offsets;
  for (size_t channel = 0; channel < std::max(options.mean.size(), options.deviation.size()); ++channel) {
    const double deviation = options.deviation[channel % options.deviation.size()];
    gains.push_back(1 / (full_scale * deviation));
    offsets.push_back(-options.mean[channel % options.mean.size()] / deviation);
  }
  const Dims shape = form.channels_last ? Dims{std::ssize(gains)} : Dims{std::ssize(gains), 1, 1};
  return ops::map(
      graph, [&](const Expr& x, const Expr& gain, const Expr& offset) { return cast(dtype, real(x) * gain + offset); },
      levels, graph.add_constant(tensor_of_reals(DType::Float32, shape, gains)),
      graph.add_constant(tensor_of_reals(DType::Float32, shape, offsets)));
}

}  // namespace

Value* prepare_frame(Graph& graph, Value* frame, const FrameFormat& format, const PreparedForm& form,
                     const PictureOptions& options) {
  const size_t batch_axes = frame->shape().size() - 3;
  const size_t frame_rows = batch_axes + (format.channels_last ? 0 : 1);
  const size_t rows = batch_axes + (form.channels_last ? 0 : 1);
  const size_t channels = batch_axes + (form.channels_last ? 2 : 0);
  const Shape& shape = form.type.shape;
  const auto [down, across] = fitted({frame->shape()[frame_rows], frame->shape()[frame_rows + 1]},
                                     {shape[rows], shape[rows + 1]}, options.resize);

  // The pass over the whole frame blends rows, and so reads memory in order.
  Value* squat = resample(graph, frame->shape(), frame_rows, down, format,
                          [&](Reader& at, const Index& i, const Expr& wanted) { return at(frame, i, wanted); });
  Value* levels = resample(graph, shape, rows + 1, across, format, [&](Reader& at, const Index& i, const Expr& wanted) {
    const auto stored = [&](const Expr& channel) {
      Index index = format.arrange(i[rows], i[rows + 1], channel);
      if (batch_axes > 0) index.insert(index.begin(), i[0]);
      return at(squat, index, wanted);
    };
    return level_of(stored, format.order, i[channels], shape[channels]);
  });
  return normalise(graph, levels, static_cast<double>(format.full_scale()), form, options);
}

}  // namespace eaves::api
