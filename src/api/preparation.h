#pragma once

#include "base/frame_format.h"
#include "eaves/pictures.h"
#include "ir/graph.h"

namespace eaves::api {

/// The tensor that a frame is to become: RGB or grey, of fixed sizes but for any batch.
struct PreparedForm {
  TensorType type;
  bool channels_last = false;
};

/// Adds the nodes that resize, reorder and normalise a frame. To within a level, they compute what `eaves run` does to
/// a picture file: a triangle filter that widens when shrinking, along one axis and then the other.
Value* prepare_frame(Graph& graph, Value* frame, const FrameFormat& format, const PreparedForm& form,
                     const PictureOptions& options);

}  // namespace eaves::api
