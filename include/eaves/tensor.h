#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "eaves/dtype.h"

namespace eaves {

/// The sizes of a tensor's axes, outermost first.
using Dims = std::vector<int64_t>;

/// A dense, row-major array in host memory. Copies share their elements.
class EAVES_API Tensor {
 public:
  /// A float32 tensor of shape [0].
  Tensor() = default;

  /// Allocates zeroed elements, aligned to 64 bytes.
  Tensor(DType dtype, Dims shape);

  /// Refers to elements that live elsewhere, at any alignment, and never writes to them.
  /// They must stay valid while `owner` lives or, without an owner, while any copy of the tensor does.
  static Tensor borrow(DType dtype, Dims shape, const void* data, std::shared_ptr<const void> owner = nullptr);

  DType dtype() const { return dtype_; }
  const Dims& shape() const { return shape_; }
  int64_t element_count() const;
  size_t byte_size() const;

  template <class T = std::byte>
  const T* data() const {
    return static_cast<const T*>(data_.get());
  }

  /// Throws for a borrowed tensor: clone() it first.
  template <class T = std::byte>
  T* mutable_data() {
    return static_cast<T*>(writable_data());
  }

  /// A tensor with elements of its own.
  Tensor clone() const;
  /// This tensor, or a clone if it borrows elements that are not aligned for their type.
  Tensor aligned() const;
  /// The same elements under another shape.
  Tensor reshaped(Dims shape) const;

 private:
  void* writable_data();

  DType dtype_ = DType::Float32;
  Dims shape_ = {0};
  std::shared_ptr<const void> data_;
  bool borrowed_ = false;
};

}  // namespace eaves
