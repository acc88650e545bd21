// NumPy's .npy and .npz files.
#pragma once

#include "base/file.h"
#include "cli/files/bytes.h"
#include "eaves/eaves.h"

namespace eaves::cli {

/// A file does not say which of ml_dtypes' types of one byte it holds. All are read as this one.
inline constexpr DType kOpaqueByte = DType::Float8E5M2;
inline bool is_opaque_byte(DType dtype) { return bit_width(dtype) < (is_float(dtype) ? 16 : 8); }

/// The tensor as `meant`, if that is one of those types and it was read as one.
inline Tensor as_type_meant(const Tensor& tensor, DType meant) {
  if (tensor.dtype() != kOpaqueByte || !is_opaque_byte(meant)) return tensor;
  return Tensor::borrow(meant, tensor.shape(), tensor.data()).clone();
}

bool is_npy(Bytes bytes);

/// Takes either byte order and either order of axes. `path` is for messages.
Tensor read_npy(const SharedBytes& file, const std::string& path);
NamedTensors read_npz(const SharedBytes& file, const std::string& path);

/// An array that is read an item of its first axis at a time, so that it need not fit in memory. One in Fortran's
/// order must, since each item is spread over all of it.
struct Stack {
  Dims shape;
  /// Quick in ascending order. A scalar gives itself for any index.
  std::function<Tensor(int64_t index)> item;
};

Stack open_npy(const SharedBytes& file, const std::string& path);
std::map<std::string, Stack> open_npz(const SharedBytes& file, const std::string& path);

/// These replace the file in one step.
void write_npy(const std::string& path, const Tensor& array);
void write_npz(const std::string& path, const NamedTensors& arrays);

}  // namespace eaves::cli
