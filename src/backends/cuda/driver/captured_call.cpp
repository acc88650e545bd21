#include "backends/cuda/driver/captured_call.h"

#include <utility>

#include "base/fail.h"
#include "plan/host_device.h"

namespace eaves::cuda {

CapturedCall::CapturedCall(CUcontext context, const Step& step, LibraryCall call, Libraries& libraries)
    : context_(context),
      step_(&step),
      call_(std::move(call)),
      library_(libraries.find(call_.library)),
      addresses_(step.inputs.size() + step.outputs.size()) {
  ensure(library_ != nullptr, "a plan is run only where its libraries are");
  require(step.inputs.size() == (call_.adds_residual != 0 ? 4 : 3) && !step.outputs.empty(),
          "the engine's plan gives {} the wrong operands", call_.library);
}

bool CapturedCall::bind(const Frame& frame) {
  bool moved = graph_ == nullptr;
  auto known = addresses_.begin();
  for (const auto* views : {&step_->inputs, &step_->outputs}) {
    for (const View& view : *views) {
      std::byte* const address = address_of(view, frame);
      moved |= std::exchange(*known++, address) != address;
    }
  }
  if (moved) capture();
  return moved;
}

void CapturedCall::capture() {
  graph_ = nullptr;
  Library::Operands operands{addresses_[0], addresses_[1], addresses_[2],
                             call_.adds_residual != 0 ? addresses_[3] : nullptr, addresses_[step_->inputs.size()]};
  if (step_->outputs.size() > 1)
    operands.workspace = {addresses_.back(), static_cast<size_t>(step_->outputs.back().shape.at(0).value())};

  CUstream stream = nullptr;
  check(driver().create_stream(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
  const auto stream_owner = owned(stream, driver().destroy_stream, context_);
  // A library loads its kernels at their first use, which stricter modes forbid.
  check(driver().begin_capture(stream, CU_STREAM_CAPTURE_MODE_RELAXED), "record a library's call");
  std::exception_ptr refusal;
  try {
    library_->enqueue(call_, operands, stream);
  } catch (...) {
    refusal = std::current_exception();
  }
  CUgraph graph = nullptr;
  const CUresult ended = driver().end_capture(stream, &graph);
  auto graph_owner = graph != nullptr ? owned(graph, driver().destroy_graph, context_) : nullptr;
  if (refusal) std::rethrow_exception(refusal);
  check(ended, "record a library's call");
  graph_ = std::move(graph_owner);
}

}  // namespace eaves::cuda
