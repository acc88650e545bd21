#pragma once

#include "plan/backend.h"

namespace eaves::builder {

/// The packed constants of some kernels, each distinct one once.
class PackedConstants {
 public:
  /// Packs in parallel.
  explicit PackedConstants(std::span<const Kernel* const> kernels);

  const std::vector<Tensor>& tensors() const { return tensors_; }
  /// Into tensors().
  int index_of(const PackedConstant& constant) const { return indices_.at({constant.sources, constant.format}); }

 private:
  std::map<std::pair<std::vector<const Value*>, std::string>, int> indices_;
  std::vector<Tensor> tensors_;
};

/// The whole of a buffer that holds `tensor`.
View view_of(int buffer, const Tensor& tensor);

/// The whole of a buffer that is a kernel's workspace.
View workspace_view(int buffer, int64_t bytes);

}  // namespace eaves::builder
