#include "formats/common/detection.h"

#include <cmath>

#include "base/fail.h"
#include "formats/common/idioms.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/ordering.h"
#include "ops/reduce.h"
#include "ops/selection.h"

namespace eaves::formats {
namespace {

/// Each class's kept boxes, as Int64 [batch, classes, room]: best first, then -1. `scores` are [batch, classes, boxes].
Value* survivors(Graph& graph, Value* boxes, Value* scores, const DetectionRules& rules) {
  const Shape& all = scores->shape();
  const bool is_shared = boxes->shape()[2] == 1;
  Value* most = scalar_of(graph, rules.most_per_class);
  if (is_shared && rules.margin == 0 && always(less_equal(all[2], rules.candidates)))
    return ops::suppress_overlaps(graph, without_axes(graph, boxes, {2}), scores, most, rules.most_overlap,
                                  rules.least_score);

  const Expr count = min(all[2], rules.candidates);
  Value* best = ops::top_k(graph, scores, 2, count, true);
  Value* own_boxes = ops::indexed(graph, {all[0], all[1], count, 4}, [&](Reader& at, const Index& i) {
    const Expr corner = at(boxes, {i[0], at(best, part(i, 0, 3)), is_shared ? 0 : i[1], i[3]});
    return select(less(i[3], 2), corner, corner + rules.margin);
  });
  Value* own_scores = ops::indexed(
      graph, best->shape(), [&](Reader& at, const Index& i) { return at(scores, with_axis(i, 2, at(best, i))); });
  Value* kept = ops::suppress_overlaps(graph, reshaped(graph, own_boxes, {all[0] * all[1], count, 4}),
                                       reshaped(graph, own_scores, {all[0] * all[1], 1, count}), most,
                                       rules.most_overlap, rules.least_score);
  return ops::indexed(graph, with_axis(all, 2, kept->shape()[2]), [&](Reader& at, const Index& i) {
    const Expr place = at(kept, {i[0] * all[1] + i[1], 0, i[2]});
    return select(less(place, 0), -1, at.padded(best, with_axis(i, 2, place)));
  });
}

}  // namespace

Value* count_kept(Graph& graph, Value* kept) {
  Value* flags = ops::map(graph, [](const Expr& box) { return cast(DType::Int64, less_equal(0, box)); }, kept);
  return reshaped(graph, ops::reduce(graph, flags, ops::Reduction::Sum, {0}), {});
}

Value* within_picture(Graph& graph, Value* boxes) {
  return ops::map(graph, [](const Expr& x) { return clamp(x, 0, 1); }, boxes);
}

Detections detect(Graph& graph, Value* boxes, Value* scores, const DetectionRules& rules) {
  const Shape& given = scores->shape();
  require(boxes->rank() == 4 && scores->rank() == 3 && is_float(boxes->dtype()) && is_float(scores->dtype()) &&
              may_equal(boxes->shape(), {given[0], given[1], boxes->shape()[2] == 1 ? 1 : given[2], 4}),
          "its boxes {} do not fit its scores {}", to_string(boxes->type), to_string(scores->type));
  require(rules.most > 0 && rules.most <= kMaxSize && rules.most_per_class > 0 && rules.candidates > 0,
          "its limits on the number of boxes must be positive");
  Value* wide_boxes = converted(graph, boxes, DType::Float32);
  Value* by_class = ops::indexed(graph, {given[0], given[2], given[1]}, [&](Reader& at, const Index& i) {
    return select(equal(i[1], rules.background), -HUGE_VAL, cast(DType::Float32, at(scores, {i[0], i[2], i[1]})));
  });
  Value* best_classes = nullptr;
  if (rules.across_classes) {
    if (boxes->shape()[2] != 1)
      fail(ErrorKind::Unsupported, "suppression across classes needs boxes that the classes share");
    // A box suppresses itself in all classes but its best.
    best_classes = ops::arg_reduce(graph, by_class, ops::Reduction::Max, 1, false);
    by_class = ops::reduce(graph, by_class, ops::Reduction::Max, {1});
  }
  Value* kept = survivors(graph, wide_boxes, by_class, rules);
  const Expr room = kept->shape()[2];
  Value* keys = ops::indexed(graph, kept->shape(), [&](Reader& at, const Index& i) {
    return select(less(at(kept, i), 0), -HUGE_VAL, at.padded(by_class, with_axis(i, 2, at(kept, i))));
  });
  const Expr entries = kept->shape()[1] * room;
  Value* order = ops::top_k(graph, reshaped(graph, keys, {given[0], entries}), 1, min(entries, rules.most), true);

  const auto line_at = [&](Reader& at, const Index& i) { return floor_div(at.padded(order, {i[0], i[1]}), room); };
  const auto box_at = [&](Reader& at, const Index& i) {
    const Expr box = at.padded(kept, {i[0], line_at(at, i), floor_mod(at.padded(order, {i[0], i[1]}), room)});
    return select(less(i[1], entries), box, -1);
  };
  const auto class_at = [&](Reader& at, const Index& i) {
    return best_classes != nullptr ? at.padded(best_classes, {i[0], 0, box_at(at, i)}) : line_at(at, i);
  };
  const Shape rows{given[0], rules.most};
  Detections found;
  found.boxes = ops::indexed(graph, {given[0], rules.most, 4}, [&](Reader& at, const Index& i) {
    return at.padded(boxes, {i[0], box_at(at, i), boxes->shape()[2] == 1 ? 0 : class_at(at, i), i[2]});
  });
  found.scores = ops::indexed(graph, rows, [&](Reader& at, const Index& i) {
    return at.padded(scores, {i[0], box_at(at, i), class_at(at, i)});
  });
  found.classes = ops::indexed(graph, rows, [&](Reader& at, const Index& i) {
    return cast(DType::Int32, select(less(box_at(at, i), 0), -1, class_at(at, i)));
  });
  Value* ones =
      ops::map(graph, [](const Expr& label) { return cast(DType::Int32, less_equal(0, label)); }, found.classes);
  found.count = without_axes(graph, ops::reduce(graph, ones, ops::Reduction::Sum, {1}), {1});
  return found;
}

}  // namespace eaves::formats
