// Primitives that find a number of results that depends on data.
//
// A result is padded with zeros to its bound, and comes with an Int64 scalar that counts its rows: see read_count().
#pragma once

#include "ir/graph.h"

namespace eaves::ops {

extern const Primitive kTruePositions, kGroupRows, kSuppressOverlaps;

struct Selection {
  Value* rows;
  Value* count;
};

/// Where a Bool vector is true.
Selection true_positions(Graph& graph, Value* flags);

/// Non-maximum suppression of float32 boxes [batch, boxes, 4], given as two opposite corners, for each class of scores
/// [batch, classes, boxes]. The Int64 result [batch, classes, min(boxes, "bound")] holds each class's kept boxes, best
/// first, and then -1.
///
/// The rest are scalars. A box is dropped unless its score exceeds `least_score`, which NaN turns off; if its
/// intersection over union with a kept one exceeds `most_overlap`; and once its class has `most_per_class`.
Value* suppress_overlaps(Graph& graph, Value* boxes, Value* scores, Value* most_per_class, Value* most_overlap,
                         Value* least_score);

struct Groups {
  Value* firsts;  ///< Each group's first row.
  Value* sizes;
  Value* group_of_row;
  Value* count;
};

/// Groups the equal rows of a matrix. The groups ascend if `sorted`, and otherwise come in order of appearance.
/// It runs on the host.
Groups group_rows(Graph& graph, Value* matrix, bool sorted);

}  // namespace eaves::ops
