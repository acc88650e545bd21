// Inputs that take video frames: what callers see of them, and the graph that stands between that and the model.
#pragma once

#include "base/frame_format.h"
#include "eaves/options.h"
#include "ir/graph.h"
#include "model/model.h"

namespace eaves::api {

class FrameInputs {
 public:
  /// Redeclares as frames those of `inputs` that have a format. Their free sizes are "NAME.height" and "NAME.width".
  FrameInputs(std::vector<model::Declaration>& inputs, const BuildOptions& options);

  bool empty() const { return inputs_.empty(); }

  /// Lowers the model with its own inputs, in the batch sizes that the frames have by now, and puts the preparation of
  /// the frames in front.
  Graph lower(const Model& model, const std::function<Graph(const Model&)>& lower_model) const;

 private:
  struct Input {
    FrameFormat format;
    model::Declaration own;  ///< Of fixed sizes, but for any batch.
    bool own_channels_last = false;
  };

  PictureOptions pictures_;
  std::map<std::string, Input> inputs_;
};

}  // namespace eaves::api
