// TensorRT's plugins for SSD, which UFF files carry.
#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "formats/common/detection.h"
#include "formats/tensorflow/lowering/call.h"

namespace eaves::tensorflow {
namespace {

/// SSD's prior boxes (xmin, ymin, xmax, ymax) for all feature maps, and then their variances: [1, 2, 4 * boxes, 1].
Results lower_grid_anchor(const Call& call) {
  constexpr int64_t kLargestMap = 1024;
  constexpr size_t kMostPriors = 1 << 20;
  constexpr double kSmallestScale = 0.1;
  const Dims maps = call.integers("featureMapShapes");
  const std::vector<double> ratios = call.reals("aspectRatios");
  const std::vector<double> variances = call.reals("variance");
  const int64_t layers = call.integer("numLayers", 6);
  const bool are_pairs = std::ssize(maps) == 2 * std::clamp<int64_t>(layers, 0, kLargestMap);  // Of height and width.
  require(layers > 1 && (are_pairs || std::ssize(maps) == layers) && std::ranges::min(maps) >= 0 &&
              std::ranges::max(maps) <= kLargestMap && !ratios.empty() && variances.size() == 4,
          "it needs a size for each of several maps, aspect ratios, and 4 variances");
  const auto scale_of = [&](int64_t layer) {
    const double fraction = static_cast<double>(layer) / static_cast<double>(layers - 1);
    return layer == layers ? 1 : std::lerp(call.real("minSize", 0.2), call.real("maxSize", 0.95), fraction);
  };
  require(ratios.size() * layers <= kMostPriors, "it has {} aspect ratios for each of {} maps", ratios.size(), layers);
  std::vector<double> priors;
  for (int64_t layer = 0; layer < layers; ++layer) {
    std::vector<std::pair<double, double>> kinds;  // Scales and ratios.
    for (const double ratio : ratios) kinds.emplace_back(scale_of(layer), ratio);
    if (layer > 0) {
      kinds.emplace_back(std::sqrt(scale_of(layer) * scale_of(layer + 1)), 1);
    } else {
      kinds.resize(std::min<size_t>(kinds.size(), 3));
      kinds[0].first = kSmallestScale;
    }
    const int64_t height = maps[are_pairs ? 2 * layer : layer];
    const int64_t width = maps[are_pairs ? 2 * layer + 1 : layer];
    require(priors.size() / 4 + height * width * kinds.size() <= kMostPriors,
            "its maps have more than {} prior boxes; check its 'featureMapShapes'", kMostPriors);
    const auto centre = [](int64_t i, int64_t n) { return (static_cast<double>(i) + 0.5) / static_cast<double>(n); };
    for (int64_t cell = 0; cell < height * width; ++cell) {
      for (const auto& [scale, ratio] : kinds) {
        const double x = centre(cell % width, width);
        const double y = centre(cell / width, height);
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

enum class Coding : uint8_t { Corner, CentreSize, CornerSize, TensorFlow };

/// Corners (x, y, x, y) from offsets to the priors. TensorFlow's coding is centre and size, with y first.
Value* decoded(const Call& call, Value* offsets, Value* priors) {
  const int64_t code = call.integer("codeType", static_cast<int64_t>(Coding::TensorFlow));
  require(code >= 0 && code <= static_cast<int64_t>(Coding::TensorFlow), "it has the unknown codeType {}", code);
  const auto coding = static_cast<Coding>(code);
  return ops::indexed(call.graph(), offsets->shape(), [&](Reader& at, const Index& i) {
    const auto offset = [&](const Expr& entry) {
      if (coding == Coding::TensorFlow)
        return at(offsets, with_axis(i, 3, entry + 1 - 2 * floor_mod(entry, 2))) * at(priors, {1, i[1], entry});
      const Expr given = at(offsets, with_axis(i, 3, entry));
      return call.flag("varianceEncodedInTarget") ? given : given * at(priors, {1, i[1], entry});
    };
    if (coding == Coding::Corner) return at(priors, {0, i[1], i[3]}) + offset(i[3]);
    const Expr axis = floor_mod(i[3], 2);
    const Expr low = at(priors, {0, i[1], axis});
    const Expr size = at(priors, {0, i[1], axis + 2}) - low;
    if (coding == Coding::CornerSize) return at(priors, {0, i[1], i[3]}) + offset(i[3]) * size;
    const Expr half = unary(Op::Exp, offset(axis + 2)) * size * 0.5;
    return offset(axis) * size + low + size * 0.5 + select(less(i[3], 2), -half, half);
  });
}

/// Rows of (image, class, score, xmin, ymin, xmax, ymax), and their count.
Results lower_nms_plugin(const Call& call) {
  Graph& graph = call.graph();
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
                        reshaped(graph, within_picture(graph, found.boxes), with_axis(column, 3, 4))};
  return {ops::concat(graph, columns, 3), reshaped(graph, found.count, {batch, 1, 1, 1})};
}

}  // namespace

std::vector<Operator> plugin_operators() {
  return {
      {"FlattenConcat_TRT", lower_flatten_concat},
      {"GridAnchor_TRT GridAnchorRect_TRT", lower_grid_anchor},
      {"NMS_TRT", lower_nms_plugin},
  };
}

}  // namespace eaves::tensorflow
