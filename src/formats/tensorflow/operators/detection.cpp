// Whole steps of detectors as single operators: TensorFlow's own, and the TensorRT plugins that UFF files carry.
#include <cmath>

#include "base/elements.h"
#include "formats/common/detection.h"
#include "formats/tensorflow/lowering/call.h"

namespace eaves::tensorflow {
namespace {

Value* clipped(Graph& graph, Value* boxes) {
  return ops::map(graph, [](const Expr& x) { return clamp(x, 0, 1); }, boxes);
}

Results lower_combined_suppression(const Call& call) {
  Graph& graph = call.graph();
  const auto limit = [&](size_t position) {
    call.input(position, 0, 0);
    return call.constants(position).front();
  };
  Value* scores = call.input(1, 3, 3);
  int64_t most = limit(3);
  if (call.flag("pad_per_class")) most = std::min(most, (scores->shape()[2] * limit(2)).constant().value_or(most));
  const Detections found = detect(graph, call.input(0), scores,
                                  {.least_score = call.scalar(5, DType::Float32),
                                   .most_overlap = call.scalar(4, DType::Float32),
                                   .most = most,
                                   .most_per_class = limit(2)});
  return {call.flag("clip_boxes", true) ? clipped(graph, found.boxes) : found.boxes, found.scores,
          ops::map(
              graph, [](const Expr& label) { return cast(DType::Float32, max(label, 0)); }, found.classes),
          found.count};
}

std::vector<double> reals(const Call& call, std::string_view name) {
  if (const auto* list = attribute_of<std::vector<double>>(call.node(), name)) return *list;
  const Dims whole = call.integers(name);
  return {whole.begin(), whole.end()};
}

/// SSD's prior boxes (xmin, ymin, xmax, ymax) for all feature maps, and then their variances: [1, 2, 4 * boxes, 1].
Results lower_grid_anchor(const Call& call) {
  constexpr int64_t kLargestMap = 1024;
  constexpr double kSmallestScale = 0.1;
  const Dims maps = call.integers("featureMapShapes");
  const std::vector<double> ratios = reals(call, "aspectRatios");
  const std::vector<double> variances = reals(call, "variance");
  const int64_t layers = call.integer("numLayers", 6);
  require(layers > 1 && std::ssize(maps) == layers && std::ranges::max(maps) <= kLargestMap && ratios.size() >= 3 &&
              variances.size() == 4,
          "it needs a size for each of several square maps, at least 3 aspect ratios, and 4 variances");
  const auto scale_of = [&](int64_t layer) {
    const double fraction = static_cast<double>(layer) / static_cast<double>(layers - 1);
    return layer == layers ? 1 : std::lerp(call.real("minSize", 0.2), call.real("maxSize", 0.95), fraction);
  };
  std::vector<double> priors;
  for (int64_t layer = 0; layer < layers; ++layer) {
    std::vector<std::pair<double, double>> kinds;  // Scales and ratios.
    for (const double ratio : ratios) kinds.emplace_back(scale_of(layer), ratio);
    kinds.emplace_back(std::sqrt(scale_of(layer) * scale_of(layer + 1)), 1);
    if (layer == 0) kinds = {{kSmallestScale, ratios[0]}, kinds[1], kinds[2]};
    const int64_t side = std::max<int64_t>(maps[layer], 0);
    const auto centre = [&](int64_t cell) { return (static_cast<double>(cell) + 0.5) / static_cast<double>(side); };
    for (int64_t cell = 0; cell < side * side; ++cell) {
      for (const auto& [scale, ratio] : kinds) {
        const double x = centre(cell % side);
        const double y = centre(cell / side);
        const double across = scale * std::sqrt(ratio) / 2;
        const double down = scale / std::sqrt(ratio) / 2;
        priors.insert(priors.end(), {x - across, y - down, x + across, y + down});
      }
    }
  }
  const int64_t count = std::ssize(priors);
  for (int64_t i = 0; i < count; ++i) priors.push_back(variances[i % 4]);
  return {call.graph().add_constant(tensor_of_reals(DType::Float32, {1, 2, count, 1}, priors))};
}

Results lower_flatten_concat(const Call& call) {
  Results parts;
  for (size_t i = 0; i < call.count(); ++i) {
    const Shape& shape = call.input(i, 1)->shape();
    parts.push_back(reshaped(call.graph(), call.input(i), {shape[0], product(part(shape, 1)), 1, 1}));
  }
  return {ops::concat(call.graph(), parts, 1)};
}

/// Decodes offsets (y, x, height, width) from the priors, as TensorFlow's detectors give them.
Value* decoded(const Call& call, Value* offsets, Value* priors) {
  return ops::indexed(call.graph(), offsets->shape(), [&](Reader& at, const Index& i) {
    const Expr axis = floor_mod(i[3], 2);
    const auto offset = [&](const Expr& entry) {
      const Expr given = at(offsets, with_axis(i, 3, entry));
      return call.flag("varianceEncodedInTarget") ? given : given * at(priors, {1, i[1], entry});
    };
    const Expr low = at(priors, {0, i[1], axis});
    const Expr size = at(priors, {0, i[1], axis + 2}) - low;
    const Expr half = unary(Op::Exp, offset(3 - axis)) * size * 0.5;
    return offset(1 - axis) * size + low + size * 0.5 + select(less(i[3], 2), -half, half);
  });
}

/// Rows of (image, class, score, xmin, ymin, xmax, ymax), and their count.
Results lower_nms_plugin(const Call& call) {
  constexpr int64_t kTensorFlowCoding = 3;
  Graph& graph = call.graph();
  if (call.integer("codeType", kTensorFlowCoding) != kTensorFlowCoding)
    fail(ErrorKind::Unsupported, "only TensorFlow's coding of boxes, codeType 3, is supported");
  Dims order = call.integers("inputOrder");
  if (order.size() != 3) order = {0, 1, 2};
  Value* offsets = call.input(order[0], 1);
  Value* priors = call.input(order[2]);
  const Expr batch = offsets->shape()[0];
  const Expr boxes = exact_quotient(product(priors->shape()), 8, "number of priors and variances");
  const Expr classes = call.integer("numClasses");
  Value* scores = reshaped(graph, call.input(order[1]), {batch, boxes, classes});
  if (call.flag("confSigmoid")) scores = ops::map(graph, [](const Expr& x) { return unary(Op::Sigmoid, x); }, scores);
  offsets = reshaped(graph, offsets, {batch, boxes, call.flag("shareLocation", true) ? 1 : classes, 4});

  const auto threshold = [&](std::string_view name) {
    return scalar_of(graph, Expr::real(DType::Float32, call.real(name, 0)));
  };
  const Detections found = detect(graph, decoded(call, offsets, reshaped(graph, priors, {2, boxes, 4})), scores,
                                  {.least_score = threshold("confidenceThreshold"),
                                   .most_overlap = threshold("nmsThreshold"),
                                   .most = call.integer("keepTopK"),
                                   .candidates = call.integer("topK"),
                                   .background = call.integer("backgroundLabelId", 0),
                                   .margin = call.flag("isNormalized", true) ? 0.0 : 1.0});
  const Shape column{batch, 1, found.scores->shape()[1], 1};
  const DType dtype = scores->dtype();
  const Results columns{ops::generate(graph, column, cast(dtype, Expr::argument(0, DType::Int64))),
                        reshaped(graph, converted(graph, found.classes, dtype), column),
                        reshaped(graph, found.scores, column),
                        reshaped(graph, clipped(graph, found.boxes), with_axis(column, 3, 4))};
  return {ops::concat(graph, columns, 3), reshaped(graph, found.count, {batch, 1, 1, 1})};
}

}  // namespace

std::vector<Operator> detection_operators() {
  return {
      {"CombinedNonMaxSuppression", lower_combined_suppression,
       "nmsed_boxes nmsed_scores nmsed_classes valid_detections"},
      {"FlattenConcat_TRT", lower_flatten_concat},
      {"GridAnchor_TRT", lower_grid_anchor},
      {"NMS_TRT", lower_nms_plugin},
  };
}

}  // namespace eaves::tensorflow
