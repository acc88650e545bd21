#include "eaves/tensor.h"

#include <algorithm>

#include "base/elements.h"
#include "base/fail.h"
#include "base/memory.h"

namespace eaves {

Tensor::Tensor(DType dtype, Dims shape) : dtype_(dtype), shape_(std::move(shape)) {
  data_ = allocate_zeroed(static_cast<int64_t>(byte_size()), 64);
}

Tensor Tensor::borrow(DType dtype, Dims shape, const void* data, std::shared_ptr<const void> owner) {
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.shape_ = std::move(shape);
  tensor.data_ = std::shared_ptr<const void>(std::move(owner), data);
  tensor.borrowed_ = true;
  if (tensor.byte_size() > 0 && data == nullptr)
    fail(ErrorKind::Usage, "a tensor of shape {} cannot borrow a null pointer", to_string(tensor.shape_));
  return tensor;
}

int64_t Tensor::element_count() const { return eaves::element_count(shape_); }
size_t Tensor::byte_size() const { return eaves::byte_size(dtype_, element_count()); }

Tensor Tensor::clone() const {
  Tensor copy(dtype_, shape_);
  std::copy_n(data(), byte_size(), copy.mutable_data());
  return copy;
}

Tensor Tensor::aligned() const {
  return reinterpret_cast<uintptr_t>(data()) % eaves::byte_size(dtype_, 1) == 0 ? *this : clone();
}

Tensor Tensor::reshaped(Dims shape) const {
  if (eaves::element_count(shape) != element_count())
    fail(ErrorKind::BadInput, "cannot reshape {} to {}: their element counts differ", to_string(shape_),
         to_string(shape));
  Tensor result = *this;
  result.shape_ = std::move(shape);
  return result;
}

void* Tensor::writable_data() {
  if (borrowed_) fail(ErrorKind::Usage, "a borrowed tensor is read-only; clone() it first");
  return const_cast<void*>(data_.get());
}

}  // namespace eaves
