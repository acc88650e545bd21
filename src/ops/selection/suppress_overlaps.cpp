#include <cmath>

#include "base/elements.h"
#include "ops/checks.h"
#include "ops/compose.h"
#include "ops/selection.h"

namespace eaves::ops {
namespace {

enum Operand : uint8_t { kBoxes, kScores, kMostPerClass, kMostOverlap, kLeastScore };

Expr assumption(const Node& node) {
  const Shape& boxes = node.inputs[kBoxes]->shape();
  const Shape& scores = node.inputs[kScores]->shape();
  return agree(boxes[0], scores[0]) & agree(boxes[1], scores[2]) & agree(boxes[2], 4);
}

std::vector<TensorType> infer(const Node& node) {
  expect_operands(node, 5);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Value& operand = *node.inputs[i];
    require(operand.dtype() == (i == kMostPerClass ? DType::Int64 : DType::Float32) &&
                operand.rank() == (i <= kScores ? 3 : 0),
            "operand {} of {} cannot be {}", i, node.primitive->name, to_string(operand.type));
  }
  const Shape& scores = node.inputs[kScores]->shape();
  require(possibly(assumption(node)), "the scores {} do not fit the boxes {}", to_string(scores),
          to_string(node.inputs[kBoxes]->shape()));
  const int64_t bound = std::clamp<int64_t>(node.attributes.get<int64_t>("bound"), 0, kMaxSize);
  return {{DType::Int64, {scores[0], scores[1], min(scores[2], bound)}}};
}

struct Box {
  std::pair<float, float> rows;
  std::pair<float, float> columns;

  explicit Box(const float* corners)
      : rows(std::minmax(corners[0], corners[2])), columns(std::minmax(corners[1], corners[3])) {}

  float area() const { return (rows.second - rows.first) * (columns.second - columns.first); }

  float intersection_over_union(const Box& other) const {
    const auto shared = [](std::pair<float, float> a, std::pair<float, float> b) {
      return std::max(std::min(a.second, b.second) - std::max(a.first, b.first), 0.0F);
    };
    const float intersection = shared(rows, other.rows) * shared(columns, other.columns);
    return intersection > 0 ? intersection / (area() + other.area() - intersection) : 0;
  }
};

struct Limits {
  int64_t most;
  double overlap;
  double score;
};

Dims survivors(const float* boxes, std::span<const float> scores, const Limits& limits) {
  Dims order;
  for (int64_t box = 0; box < std::ssize(scores); ++box)
    if (std::isnan(limits.score) ? !std::isnan(scores[box]) : scores[box] > limits.score) order.push_back(box);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t box) { return scores[box]; });

  Dims kept;
  for (const int64_t candidate : order) {
    if (std::ssize(kept) >= limits.most) break;
    const Box box(boxes + 4 * candidate);
    const auto hides = [&](int64_t better) {
      return box.intersection_over_union(Box(boxes + 4 * better)) > limits.overlap;
    };
    if (std::ranges::none_of(kept, hides)) kept.push_back(candidate);
  }
  return kept;
}

std::vector<Tensor> run(const Node& node, std::span<const Tensor> inputs, const Bindings& sizes) {
  const Tensor boxes = inputs[kBoxes].aligned();
  const Tensor scores = inputs[kScores].aligned();
  Tensor kept(DType::Int64, evaluate(node.output()->shape(), sizes));
  const int64_t classes = scores.shape()[1];
  const int64_t length = scores.shape()[2];
  const int64_t room = kept.shape()[2];
  const Limits limits{std::min(integers_of(inputs[kMostPerClass])[0], room), reals_of(inputs[kMostOverlap])[0],
                      reals_of(inputs[kLeastScore])[0]};
  for (int64_t line = 0; line < scores.shape()[0] * classes; ++line) {
    const std::span<const float> own(scores.data<float>() + line * length, length);
    Dims found = survivors(boxes.data<float>() + 4 * (line / classes) * length, own, limits);
    found.resize(room, -1);
    std::ranges::copy(found, kept.mutable_data<int64_t>() + line * room);
  }
  return {kept};
}

}  // namespace

/// "bound" is what is known of the most per class when building, and saves memory.
const Primitive kSuppressOverlaps{
    .name = "suppress_overlaps", .infer = infer, .assumption = assumption, .evaluate = run};

Value* suppress_overlaps(Graph& graph, Value* boxes, Value* scores, Value* most_per_class, Value* most_overlap,
                         Value* least_score) {
  const auto known = known_elements(*most_per_class);
  const int64_t bound = known && known->size() == 1 ? std::min(known->front()->range.max, kMaxSize) : kMaxSize;
  return graph
      .add_node(kSuppressOverlaps, {boxes, scores, most_per_class, most_overlap, least_score}, {{"bound", bound}})
      ->output();
}

}  // namespace eaves::ops
