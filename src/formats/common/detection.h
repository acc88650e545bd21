// The last steps of a detector.
#pragma once

#include "ir/graph.h"

namespace eaves::formats {

/// How many boxes a suppression kept, as an Int64 scalar, given its result for one class as a vector.
Value* count_kept(Graph& graph, Value* kept);

/// Corners clipped to 0 and 1.
Value* within_picture(Graph& graph, Value* boxes);

struct DetectionRules {
  Value* least_score;             ///< A float32 scalar that a score must exceed.
  Value* most_overlap;            ///< Likewise, for the intersection over union that suppresses.
  int64_t most;                   ///< For each image.
  int64_t most_per_class = most;  ///< After suppression.
  int64_t candidates = kMaxSize;  ///< Of each class, how many of the best take part.
  int64_t background = -1;        ///< A class to leave out.
  double margin = 0;              ///< Added to widths and heights for the overlap: 1 where corners are pixels.
  bool across_classes = false;    ///< Whether a box suppresses those of other classes too.
};

/// Best first, and then padding.
struct Detections {
  Value* count;    ///< Int32 [batch]
  Value* boxes;    ///< [batch, most, 4], padded with 0.
  Value* scores;   ///< [batch, most], padded with 0.
  Value* classes;  ///< Int32 [batch, most], padded with -1.
};

/// Suppression in each class, and then the best boxes of all classes.
///
/// `boxes` are pairs of corners, [batch, boxes, 1 or classes, 4], and `scores` are [batch, boxes, classes].
Detections detect(Graph& graph, Value* boxes, Value* scores, const DetectionRules& rules);

}  // namespace eaves::formats
