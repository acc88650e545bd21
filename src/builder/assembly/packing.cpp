#include "builder/assembly/packing.h"

#include "base/parallel.h"

namespace eaves::builder {

PackedConstants::PackedConstants(std::span<const Kernel* const> kernels) {
  std::vector<const PackedConstant*> distinct;
  for (const Kernel* kernel : kernels) {
    for (const auto& input : kernel->inputs) {
      const auto* constant = std::get_if<PackedConstant>(&input);
      if (constant == nullptr) continue;
      if (indices_.try_emplace({constant->sources, constant->format}, static_cast<int>(distinct.size())).second)
        distinct.push_back(constant);
    }
  }
  tensors_.resize(distinct.size());
  parallel_for(std::ssize(distinct), [&](int64_t index) { tensors_[index] = distinct[index]->pack(); });
}

View view_of(int buffer, const Tensor& tensor) {
  const Shape shape = to_shape(tensor.shape());
  return {.buffer = buffer, .dtype = tensor.dtype(), .shape = shape, .strides = row_major_strides(shape)};
}

View workspace_view(int buffer, int64_t bytes) { return View::of(buffer, DType::UInt8, {bytes}, Layout::row_major(1)); }

}  // namespace eaves::builder
