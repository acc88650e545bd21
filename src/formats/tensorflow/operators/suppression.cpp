// Non-maximum suppression. Later versions turn attributes into inputs, and add results.
#include <cmath>

#include "formats/common/detection.h"
#include "formats/tensorflow/lowering/call.h"
#include "ops/control_flow.h"
#include "ops/reduce.h"
#include "ops/selection.h"

namespace eaves::tensorflow {
namespace {

using X = const Expr&;

enum Input : uint8_t { kBoxes, kScores, kMost, kMostOverlap, kLeastScore, kSigma };

/// Vectors with room for all that may be kept, best first.
struct Kept {
  Value* boxes;             ///< Int64, and then -1.
  Value* scores = nullptr;  ///< If they are not the given ones.
};

Value* threshold(const Call& call, Input input, double fallback) {
  return input < call.count() ? call.scalar(input, DType::Float32)
                              : scalar_of(call.graph(), Expr::real(DType::Float32, fallback));
}

Kept suppress(const Call& call, Value* boxes, Value* scores) {
  Graph& graph = call.graph();
  Value* kept = ops::suppress_overlaps(
      graph, reshaped(graph, boxes, joined({{1}, boxes->shape()})), reshaped(graph, scores, {1, 1, scores->shape()[0]}),
      call.site().settled(call.scalar(kMost, DType::Int64)),
      threshold(call, kMostOverlap, call.real("iou_threshold", 0.5)), threshold(call, kLeastScore, -HUGE_VAL));
  return {reshaped(graph, kept, {kept->shape()[2]})};
}

Expr intersection_over_union(Reader& at, Value* boxes, X a, X b) {
  const auto low = [&](X box, int axis) { return min(at(boxes, {box, axis}), at(boxes, {box, axis + 2})); };
  const auto high = [&](X box, int axis) { return max(at(boxes, {box, axis}), at(boxes, {box, axis + 2})); };
  const auto shared = [&](X p, X q) {
    const auto side = [&](int axis) {
      return max(min(high(p, axis), high(q, axis)) - max(low(p, axis), low(q, axis)), 0);
    };
    return side(0) * side(1);
  };
  return select(less(0, shared(a, b)), shared(a, b) / (shared(a, a) + shared(b, b) - shared(a, b)), 0);
}

/// Each box that is kept lowers the scores of those that overlap it, and so they must be taken one at a time.
Kept suppress_softly(const Call& call, Value* boxes, Value* scores) {
  Graph& graph = call.graph();
  const Results given{scores, boxes, threshold(call, kLeastScore, 0), threshold(call, kSigma, 0)};
  const Expr room = min(count_of(call.site(), call.input(kMost)), scores->shape()[0]);
  Value* trips = ops::sizes(graph, DType::Int64, {}, {room});
  Graph body;
  body.set_origin(trips->producer->sources);
  body.add_input({}, {DType::Int64, {}});
  Results in;
  for (const Value* value : given) in.push_back(body.add_input({}, value->type));

  Value* left =
      ops::map(body, [](X score, X least) { return select(less(least, score), score, -HUGE_VAL); }, in[0], in[2]);
  Value* best = reshaped(body, ops::arg_reduce(body, left, ops::Reduction::Max, 0, false), {});
  Value* best_score = ops::gather(body, left, best, 0);
  body.add_output({}, scalar_of(body, Expr::boolean(true)));
  body.add_output({}, ops::indexed(body, left->shape(), [&](Reader& at, const Index& i) {
                    const Expr overlap = intersection_over_union(at, in[1], i[0], at(best, {}));
                    const Expr weight = unary(Op::Exp, -0.5 / at(in[3], {}) * overlap * overlap);
                    return select(equal(i[0], at(best, {})), -HUGE_VAL, at(left, i) * weight);
                  }));
  body.add_output(
      {}, ops::map(body, [](X box, X score) { return select(less(-HUGE_VAL, score), box, -1); }, best, best_score));
  body.add_output({}, best_score);

  const Node* loop = ops::loop(graph, trips, scalar_of(graph, Expr::boolean(true)), {scores},
                               {given.begin() + 1, given.end()}, std::move(body), room);
  return {loop->outputs[1], loop->outputs[2]};
}

bool is_soft(const Call& call) {
  if (call.count() <= kSigma) return false;
  const Value* sigma = call.input(kSigma, 0, 0);
  if (!sigma->constant) fail(ErrorKind::Unsupported, "its soft_nms_sigma must be a constant");
  return Expr::element_of(*sigma->constant, 0)->real > 0;
}

Results lower_suppression(const Call& call) {
  Graph& graph = call.graph();
  Value* scores = call.input(kScores, 1, 1);
  const Kept kept = (is_soft(call) ? suppress_softly : suppress)(
      call, converted(graph, call.input(kBoxes, 2, 2), DType::Float32), converted(graph, scores, DType::Float32));
  Value* count = count_kept(graph, kept.boxes);

  Value* indices = nullptr;
  Value* kept_scores = nullptr;
  if (call.flag("pad_to_max_output_size")) {
    const Shape shape{count_of(call.site(), call.input(kMost))};
    indices = ops::indexed(
        graph, shape, [&](Reader& at, const Index& i) { return cast(DType::Int32, max(at.padded(kept.boxes, i), 0)); });
    kept_scores = ops::indexed(graph, shape, [&](Reader& at, const Index& i) {
      const Expr exists = less(i[0], at(count, {}));
      return kept.scores != nullptr ? at(kept.scores, i, exists) : at(scores, {at.padded(kept.boxes, i)}, exists);
    });
  } else {
    const Expr size = count_of(call.site(), count, kept.boxes->shape()[0]);
    indices = converted(graph, section(graph, kept.boxes, 0, 0, size), DType::Int32);
    kept_scores =
        kept.scores != nullptr ? section(graph, kept.scores, 0, 0, size) : ops::gather(graph, scores, indices, 0);
  }
  Results results{indices};
  if (call.is("NonMaxSuppressionV5")) results.push_back(converted(graph, kept_scores, scores->dtype()));
  if (call.is("NonMaxSuppressionV4") || call.is("NonMaxSuppressionV5"))
    results.push_back(converted(graph, count, DType::Int32));
  return results;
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
  return {call.flag("clip_boxes", true) ? within_picture(graph, found.boxes) : found.boxes, found.scores,
          ops::map(
              graph, [](const Expr& label) { return cast(DType::Float32, max(label, 0)); }, found.classes),
          found.count};
}

}  // namespace

std::vector<Operator> suppression_operators() {
  return {
      {"CombinedNonMaxSuppression", lower_combined_suppression,
       "nmsed_boxes nmsed_scores nmsed_classes valid_detections"},
      {"NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4", lower_suppression,
       "selected_indices valid_outputs"},
      {"NonMaxSuppressionV5", lower_suppression, "selected_indices selected_scores valid_outputs"},
  };
}

}  // namespace eaves::tensorflow
