#pragma once

#include "backends/cuda/driver/libraries.h"

namespace eaves::cuda {

/// One step that a library computes, as a graph of whatever the library launches for it. The context must be current.
class CapturedCall {
 public:
  CapturedCall(CUcontext context, const Step& step, LibraryCall call, Libraries& libraries);

  /// Calls the library again if an operand has moved. Returns whether one has.
  bool bind(const Frame& frame);

  CUgraph graph() const { return graph_.get(); }

 private:
  void capture();

  CUcontext context_;
  const Step* step_;
  LibraryCall call_;
  std::shared_ptr<Library> library_;
  std::vector<std::byte*> addresses_;  ///< Of the step's inputs and outputs.
  std::shared_ptr<CUgraph_st> graph_;
};

}  // namespace eaves::cuda
