#pragma once

#include <algorithm>

#include "runtime/execution.h"
#include "support/graphs.h"

namespace eaves {

/// Runs a plan on devices of the host, and throws its faults. The outputs are poisoned first.
inline Tensors run_plan(const Plan& plan, const Devices& devices, const Tensors& inputs, const Bindings& sizes) {
  Tensors outputs;
  std::vector<std::byte*> from, to;
  for (const Tensor& input : inputs) from.push_back(const_cast<std::byte*>(input.data()));
  for (const Plan::Port& port : plan.outputs) {
    Tensor& output = outputs.emplace_back(port.view.dtype, evaluate(port.view.shape, sizes));
    std::fill_n(to.emplace_back(output.mutable_data()), output.byte_size(), std::byte{0xff});
  }
  Execution execution(std::make_shared<LoadedPlan>(std::make_shared<Plan>(plan), devices));
  execution.enqueue(from, to, sizes, nullptr);
  if (const std::exception_ptr fault = execution.take_fault()) std::rethrow_exception(fault);
  return outputs;
}

}  // namespace eaves
