// TensorRT's plugins for detectors, which graphs that were edited for it carry.
#include <cmath>

#include "formats/common/detection.h"
#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "ops/elementwise.h"

namespace eaves::onnx {
namespace {

Value* threshold(const Call& call, double value) { return scalar_of(call.graph(), Expr::real(DType::Float32, value)); }

/// What a float must exceed in order to reach the attribute.
Value* inclusive_threshold(const Call& call, std::string_view name) {
  return threshold(call, std::nextafter(static_cast<float>(call.real(name)), -HUGE_VALF));
}

/// The exporters of YOLO write some integers as lists of one.
int64_t setting(const Call& call, std::string_view name) {
  const auto given = call.node().attributes.find(std::string(name));
  const auto* list = given != call.node().attributes.end() ? std::get_if<Dims>(&given->second) : nullptr;
  return list != nullptr && list->size() == 1 ? list->front() : call.integer(name);
}

Value* as_column(Graph& graph, Value* vector) { return along(graph, vector, 0, 2); }

/// Boxes are two corners, or a centre and a size. Anchors make them relative.
Value* corners_of(const Call& call, Value* boxes) {
  Value* anchors = call.input("anchors") != nullptr ? call.floats_of_rank("anchors", 3) : nullptr;
  return ops::indexed(call.graph(), boxes->shape(), [&](Reader& at, const Index& i) {
    const auto box = [&](const Expr& entry) { return at(boxes, with_axis(i, 3, entry)); };
    const auto anchor = [&](const Expr& entry) {
      return at(anchors, {anchors->shape()[0] == 1 ? 0 : i[0], i[1], entry});
    };
    if (setting(call, "box_coding") == 0) return anchors != nullptr ? box(i[3]) + anchor(i[3]) : box(i[3]);
    const Expr axis = floor_mod(i[3], 2);
    const Expr centre = anchors != nullptr ? box(axis) * anchor(axis + 2) + anchor(axis) : box(axis);
    const Expr size = anchors != nullptr ? unary(Op::Exp, box(axis + 2)) * anchor(axis + 2) : box(axis + 2);
    return centre + select(less(i[3], 2), -size, size) * 0.5;
  });
}

Results lower_efficient_nms(const Call& call) {
  Graph& graph = call.graph();
  Value* boxes = call.floats("boxes", 3);
  Value* scores = call.floats("scores", 3);
  if (boxes->rank() == 3) boxes = reshaped(graph, boxes, {boxes->shape()[0], boxes->shape()[1], 1, boxes->shape()[2]});
  scores = reshaped(graph, scores, part(scores->shape(), 0, 3));
  if (setting(call, "score_activation") != 0)
    scores = ops::map(graph, [](const Expr& x) { return unary(Op::Sigmoid, x); }, scores);
  const Detections found = detect(graph, corners_of(call, boxes), scores,
                                  {.least_score = inclusive_threshold(call, "score_threshold"),
                                   .most_overlap = inclusive_threshold(call, "iou_threshold"),
                                   .most = setting(call, "max_output_boxes"),
                                   .background = setting(call, "background_class"),
                                   .across_classes = setting(call, "class_agnostic") != 0});
  return {as_column(graph, found.count), found.boxes, found.scores,
          ops::map(graph, [](const Expr& label) { return max(label, 0); }, found.classes)};
}

Results lower_batched_nms(const Call& call) {
  if (!call.flag("isNormalized") && !call.flag("caffeSemantics"))
    fail(ErrorKind::Unsupported, "boxes in pixels need caffeSemantics, or else isNormalized");
  Graph& graph = call.graph();
  Value* scores = call.floats("scores", 3);
  const Detections found =
      detect(graph, call.floats_of_rank("boxes", 4), reshaped(graph, scores, part(scores->shape(), 0, 3)),
             {.least_score = threshold(call, call.real("scoreThreshold")),
              .most_overlap = threshold(call, call.real("iouThreshold")),
              .most = call.integer("keepTopK"),
              .candidates = call.integer("topK"),
              .background = call.integer("backgroundLabelId"),
              .margin = call.flag("isNormalized") ? 0.0 : 1.0});
  Value* boxes = call.flag("clipBoxes") ? within_picture(graph, found.boxes) : found.boxes;
  return {as_column(graph, found.count), boxes, found.scores, converted(graph, found.classes, scores->dtype())};
}

constexpr std::string_view kEfficient =
    "background_class=-1 box_coding=0 class_agnostic=0 iou_threshold=0.5 max_output_boxes=100 score_activation=0 "
    "score_threshold=0.5 plugin_namespace plugin_version";
constexpr std::string_view kBatched =
    "backgroundLabelId=-1 caffeSemantics=1 clipBoxes=1 iouThreshold isNormalized=1 keepTopK numClasses scoreBits "
    "scoreThreshold shareLocation topK plugin_namespace plugin_version";

}  // namespace

std::vector<Operator> plugin_operators() {
  std::vector<Operator> all;
  for (const char* name : {"EfficientNMS_TRT", "TRT.EfficientNMS_TRT"})
    all.push_back({name, 1, "boxes scores anchors?", kEfficient, lower_efficient_nms, "TensorRT's plugin."});
  for (const char* name :
       {"BatchedNMS_TRT", "BatchedNMSDynamic_TRT", "TRT.BatchedNMS_TRT", "TRT.BatchedNMSDynamic_TRT"})
    all.push_back({name, 1, "boxes scores", kBatched, lower_batched_nms, "TensorRT's plugin."});
  return all;
}

}  // namespace eaves::onnx
