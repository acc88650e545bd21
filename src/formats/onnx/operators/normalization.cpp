// Normalisations. Their statistics are taken in float32 at least, whatever "stash_type" says.
#include <algorithm>

#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace eaves::onnx {
namespace {

using ops::Reduction;

Expr square(const Expr& x) { return x * x; }

Value* inverse_root(Graph& graph, Value* variance, double epsilon) {
  return ops::map(graph, [&](const Expr& v) { return 1 / unary(Op::Sqrt, v + epsilon); }, variance);
}

struct Moments {
  Value* mean;
  Value* deviations;
  Value* variance;
};

/// Two passes: the mean of squares less the squared mean would cancel badly.
Moments moments_of(Graph& graph, Value* input, const Dims& axes) {
  Value* wide = widened(graph, input);
  Value* mean = ops::reduce(graph, wide, Reduction::Mean, axes);
  Value* deviations = ops::map(graph, [](const Expr& x, const Expr& m) { return x - m; }, wide, mean);
  return {mean, deviations, ops::reduce(graph, ops::map(graph, square, deviations), Reduction::Mean, axes)};
}

/// values * factor * scale + bias, as `dtype`. The bias may be null.
Value* rescale(Graph& graph, DType dtype, Value* values, Value* factor, Value* scale, Value* bias) {
  std::vector<Value*> operands = {values, factor, scale};
  if (bias != nullptr) operands.push_back(bias);
  const auto operand = [&](int slot) { return cast(values->dtype(), Expr::argument(slot, operands[slot]->dtype())); };
  const Expr product = operand(0) * operand(1) * operand(2);
  return ops::elementwise(graph, operands, cast(dtype, bias != nullptr ? product + operand(3) : product));
}

/// An input that must have shape `expected`, followed by axes of size 1 up to `rank`.
Value* parameter(const Call& call, std::string_view name, Shape expected, int rank) {
  call.floats(name);
  Value* value = call.shaped(name, expected);
  expected.resize(rank, 1);
  return reshaped(call.graph(), value, expected);
}

/// Normalises by the batch's own statistics, and gives the running ones too.
Results normalize_batch_in_training(const Call& call) {
  Graph& graph = call.graph();
  Value* input = call.floats("X", 2);
  const Shape channels = {input->shape()[1]};
  Dims axes = axis_range(1, input->rank());
  axes[0] = 0;
  const Moments moments = moments_of(graph, input, axes);
  const auto running = [&](std::string_view name, Value* current) {
    const double momentum = call.real("momentum");
    const auto blend = [&](const Expr& old, const Expr& now) {
      return cast(old.dtype(), cast(now.dtype(), old) * momentum + now * (1 - momentum));
    };
    return ops::map(graph, blend, parameter(call, name, channels, 1), reshaped(graph, current, channels));
  };
  return {
      rescale(graph, input->dtype(), moments.deviations, inverse_root(graph, moments.variance, call.real("epsilon")),
              parameter(call, "scale", channels, input->rank() - 1), parameter(call, "B", channels, input->rank() - 1)),
      running("mean", moments.mean), running("var", moments.variance)};
}

Results lower_batch_normalization(const Call& call) {
  if (call.flag("training_mode")) return normalize_batch_in_training(call);
  if (call.wants_output(1) || (call.has("is_test") && !call.flag("is_test")))
    fail(ErrorKind::Unsupported, "it is in training mode; export the model for inference");
  Graph& graph = call.graph();
  Value* input = call.floats("X", 2);
  const bool per_element = call.has("spatial") && !call.flag("spatial");
  const Shape shape(input->shape().begin() + 1, per_element ? input->shape().end() : input->shape().begin() + 2);
  const auto statistic = [&](std::string_view name) {
    return converted(graph, parameter(call, name, shape, input->rank() - 1), working_type(input->dtype()));
  };

  const double epsilon = call.real("epsilon");
  Value* scale = ops::map(
      graph, [&](const Expr& gamma, const Expr& v) { return gamma / unary(Op::Sqrt, v + epsilon); }, statistic("scale"),
      statistic("var"));
  Value* shift = ops::map(
      graph, [](const Expr& beta, const Expr& mean, const Expr& s) { return beta - mean * s; }, statistic("B"),
      statistic("mean"), scale);
  return {ops::map(
      graph, [](const Expr& x, const Expr& a, const Expr& b) { return x * a + b; }, input,
      converted(graph, scale, input->dtype()), converted(graph, shift, input->dtype()))};
}

Results lower_instance_normalization(const Call& call) {
  Graph& graph = call.graph();
  Value* input = call.floats("input", 3);
  const auto per_channel = [&](std::string_view name) {
    return parameter(call, name, {input->shape()[1]}, input->rank() - 1);
  };
  const Moments moments = moments_of(graph, input, axis_range(2, input->rank()));
  Value* factor = inverse_root(graph, moments.variance, call.real("epsilon"));
  return {rescale(graph, input->dtype(), moments.deviations, factor, per_channel("scale"), per_channel("B"))};
}

/// Opset 18 has a scale and a bias for each group, and opset 21 for each channel.
template <bool kPerChannel>
Results lower_group_normalization(const Call& call) {
  Graph& graph = call.graph();
  Value* input = call.floats("X", 2);
  const Expr channels = input->shape()[1];
  const int64_t groups = call.integer("num_groups");
  require(groups > 0 && !differ(floor_mod(channels, groups), 0), "its {} channels do not divide into {} groups",
          to_string(channels), groups);
  Shape grouped = input->shape();
  grouped[1] = floor_div(channels, groups);
  grouped.insert(grouped.begin() + 1, groups);

  const auto affine = [&](std::string_view name) {
    Shape shape(input->rank(), 1);
    shape[0] = groups;
    if (kPerChannel) shape[1] = grouped[2];
    return reshaped(graph, parameter(call, name, {product(shape)}, 1), shape);
  };
  const Moments moments = moments_of(graph, ops::reshape(graph, input, grouped), axis_range(2, input->rank() + 1));
  Value* factor = inverse_root(graph, moments.variance, call.real("epsilon"));
  Value* result = rescale(graph, input->dtype(), moments.deviations, factor, affine("scale"), affine("bias"));
  return {ops::reshape(graph, result, input->shape())};
}

/// The axes from "axis" on, over which the scale and the bias must broadcast.
Dims normalized_axes(const Call& call) {
  const Value* input = call.floats("X");
  for (const Value* operand : call.inputs()) {
    require(broadcasts_to(operand->shape(), input->shape()), "its scale or bias {} does not broadcast to its input {}",
            to_string(operand->shape()), to_string(input->shape()));
  }
  return axis_range(call.axis("axis", input->rank()), input->rank());
}

Results lower_layer_normalization(const Call& call) {
  Graph& graph = call.graph();
  Value* input = call.input("X");
  const Moments moments = moments_of(graph, input, normalized_axes(call));
  Value* factor = inverse_root(graph, moments.variance, call.real("epsilon"));
  return {rescale(graph, input->dtype(), moments.deviations, factor, call.input("Scale"), call.input("B")),
          converted(graph, moments.mean, DType::Float32), converted(graph, factor, DType::Float32)};
}

Value* rms_normalized(const Call& call, Value* input, const Dims& axes, Value* scale) {
  Graph& graph = call.graph();
  Value* wide = widened(graph, input);
  Value* mean_square = ops::reduce(graph, ops::map(graph, square, wide), Reduction::Mean, axes);
  return rescale(graph, scale->dtype(), wide, inverse_root(graph, mean_square, call.real("epsilon")), scale, nullptr);
}

Results lower_rms_normalization(const Call& call) {
  return {rms_normalized(call, call.input("X"), normalized_axes(call), call.floats("scale"))};
}

/// Over the last axis, with "gamma" and "beta".
Value* layer_normalized(const Call& call, Value* input) {
  const Shape hidden = {input->shape().back()};
  const Moments moments = moments_of(call.graph(), input, {input->rank() - 1});
  return rescale(call.graph(), input->dtype(), moments.deviations,
                 inverse_root(call.graph(), moments.variance, call.real("epsilon")), call.shaped("gamma", hidden),
                 call.shaped("beta", hidden));
}

/// Outputs 1 and 2 are statistics for training.
template <bool kSimplified>
Results lower_skip_layer_normalization(const Call& call) {
  Graph& graph = call.graph();
  require_one_type(call.inputs());
  Value* input = sum(graph, sum(graph, call.floats("input", 2), call.input("skip")), call.input("bias"));
  Value* output = kSimplified
                      ? rms_normalized(call, input, {input->rank() - 1}, call.shaped("gamma", {input->shape().back()}))
                      : layer_normalized(call, input);
  return {output, nullptr, nullptr, input};
}

Results lower_embed_layer_normalization(const Call& call) {
  Graph& graph = call.graph();
  Value* ids = call.indices("input_ids");
  require(ids->rank() == 2, "its input 'input_ids' must have 2 axes, but is {}", to_string(ids->type));
  const auto embedded = [&](std::string_view table, Value* rows) {
    return ops::gather(graph, call.floats_of_rank(table, 2), rows, 0);
  };
  Value* positions = call.input("position_ids");
  if (positions == nullptr) positions = ops::generate(graph, {ids->shape()[1]}, Expr::argument(0, DType::Int64));
  Value* embedding = sum(graph, embedded("word_embedding", ids), embedded("position_embedding", positions));
  if (call.has("segment_ids") && call.has("segment_embedding"))
    embedding = sum(graph, embedding, embedded("segment_embedding", call.input("segment_ids")));

  Value* mask = call.has("mask") ? call.shaped("mask", ids->shape()) : zeros(graph, DType::Int32, ids->shape());
  Value* lengths = without_axes(graph, ops::reduce(graph, mask, Reduction::Sum, {1}), {1});
  return {layer_normalized(call, embedding), lengths, embedding};
}

Results lower_mean_variance_normalization(const Call& call) {
  Value* input = call.floats("X", call.has("axes") ? 1 : 4);
  Dims axes = call.has("axes") ? call.axes_or_all("axes", input->rank()) : Dims{0, 2, 3};
  std::ranges::sort(axes);
  const Moments moments = moments_of(call.graph(), input, axes);
  const auto standardize = [&](const Expr& x, const Expr& variance) {
    return cast(input->dtype(), x / (unary(Op::Sqrt, variance) + call.real("epsilon")));
  };
  return {ops::map(call.graph(), standardize, moments.deviations, moments.variance)};
}

Results lower_lp_normalization(const Call& call) {
  Graph& graph = call.graph();
  Value* input = call.floats("input");
  const int64_t p = call.integer("p");
  require(p == 1 || p == 2, "its 'p' must be 1 or 2, not {}", p);
  const auto power = [&](const Expr& x) { return p == 1 ? unary(Op::Abs, widened(x)) : square(widened(x)); };
  Value* sums = ops::reduce(graph, ops::map(graph, power, input), Reduction::Sum, {call.axis("axis", input->rank())});
  const auto normalize = [&](const Expr& x, const Expr& total) {
    return cast(x.dtype(), select(equal(total, 0), 0, widened(x) / (p == 1 ? total : unary(Op::Sqrt, total))));
  };
  return {ops::map(graph, normalize, input, sums)};
}

/// One elementwise node over the input shifted along its channels: that fuses into a kernel in any layout.
Results lower_lrn(const Call& call) {
  constexpr int64_t kMaxWindow = 255;
  Graph& graph = call.graph();
  Value* input = call.floats("X", 2);
  const int64_t size = call.integer("size");
  require(size > 0, "its 'size' must be positive, not {}", size);
  if (size > kMaxWindow) fail(ErrorKind::Unsupported, "its 'size' is {}, and the most is {}", size, kMaxWindow);

  Shape before(input->rank());
  Shape after(input->rank());
  before[1] = (size - 1) / 2;
  after[1] = size / 2;
  Value* zero = scalar_of(graph, Expr::real(input->dtype(), 0));
  Value* padded = ops::pad(graph, input, before, after, ops::PadMode::Constant, zero);

  std::vector<Value*> operands = {input};
  Expr total = Expr::real(working_type(input->dtype()), 0);
  for (int offset = 0; offset < size; ++offset) {
    Shape starts(input->rank());
    starts[1] = offset;
    operands.push_back(ops::slice(graph, padded, starts, Dims(input->rank(), 1), input->shape()));
    total = total + square(widened(Expr::argument(offset + 1, input->dtype())));
  }
  const Expr base = total * (call.real("alpha") / static_cast<double>(size)) + call.real("bias");
  const Expr result = widened(Expr::argument(0, input->dtype())) * binary(Op::Pow, base, -call.real("beta"));
  return {ops::elementwise(graph, operands, cast(input->dtype(), result))};
}

}  // namespace

std::vector<Operator> normalization_operators() {
  return {
      {"BatchNormalization", 6, "X scale B mean var", "epsilon=1e-5 is_test=0 momentum", lower_batch_normalization,
       "Training mode only from opset 14."},
      {"BatchNormalization", 7, "X scale B mean var", "epsilon=1e-5 momentum spatial=1", lower_batch_normalization},
      {"BatchNormalization", 9, "X scale B mean var", "epsilon=1e-5 momentum", lower_batch_normalization},
      {"BatchNormalization", 14, "X scale B mean var", "epsilon=1e-5 momentum=0.9 training_mode=0",
       lower_batch_normalization},
      {"GroupNormalization", 18, "X scale bias", "epsilon=1e-5 num_groups", lower_group_normalization<false>},
      {"GroupNormalization", 21, "X scale bias", "epsilon=1e-5 num_groups stash_type", lower_group_normalization<true>},
      {"InstanceNormalization", 6, "input scale B", "epsilon=1e-5", lower_instance_normalization},
      {"LRN", 1, "X", "alpha=1e-4 beta=0.75 bias=1 size", lower_lrn},
      // ONNX Runtime had it in the standard domain before the standard did, and its optimiser writes it there.
      {"LayerNormalization", 1, "X Scale B?", "axis=-1 epsilon=1e-5 stash_type", lower_layer_normalization},
      {"LpNormalization", 1, "input", "axis=-1 p=2", lower_lp_normalization},
      {"MeanVarianceNormalization", 9, "X", "axes epsilon=1e-9", lower_mean_variance_normalization},
      {"RMSNormalization", 23, "X scale", "axis=-1 epsilon=1e-5 stash_type", lower_rms_normalization},
      // ONNX Runtime's name for it, in the standard domain.
      {"SimplifiedLayerNormalization", 1, "X scale", "axis=-1 epsilon=1e-5 stash_type", lower_rms_normalization},
      {"com.microsoft.EmbedLayerNormalization", 1,
       "input_ids segment_ids? word_embedding position_embedding segment_embedding? gamma beta mask? position_ids?",
       "epsilon=1e-12 mask_index_type", lower_embed_layer_normalization},
      {"com.microsoft.SkipLayerNormalization", 1, "input skip gamma beta? bias?", "epsilon=1e-12",
       lower_skip_layer_normalization<false>},
      {"com.microsoft.SkipSimplifiedLayerNormalization", 1, "input skip gamma bias?", "epsilon=1e-12",
       lower_skip_layer_normalization<true>},
  };
}

}  // namespace eaves::onnx
