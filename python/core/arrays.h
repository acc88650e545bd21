// Python's arrays as eaves sees them, and back.
#pragma once

#include <nanobind/ndarray.h>

#include <tuple>

#include "eaves/eaves.h"

namespace eaves::python {

namespace nb = nanobind;

/// A Python object that owns `value`.
template <class T>
nb::capsule keeping(T value) {
  return nb::capsule(new T(std::move(value)), [](void* owned) noexcept { delete static_cast<T*>(owned); });
}

using Bytes = nb::ndarray<nb::numpy, uint8_t, nb::ndim<1>>;

/// A NumPy array as its bytes, its type's name and its shape. DLPack lacks some of the types.
using HostArray = std::tuple<Bytes, std::string_view, Dims>;
using ConstHostArray = std::tuple<nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig>, std::string, Dims>;

/// The result borrows the arrays' elements.
NamedTensors borrow_tensors(const std::map<std::string, ConstHostArray>& arrays);
/// Python must not write to the result, unless nothing else has the tensor.
HostArray share_tensor(const Tensor& tensor);
std::map<std::string, HostArray> adopt_tensors(const NamedTensors& tensors);

DType dtype_named(std::string_view name);
int64_t byte_size_of(const TensorView& view);

/// An array of any library that speaks DLPack. It keeps the elements alive.
using DeviceArray = nb::ndarray<nb::ro>;

/// Exchanges arrays that are on an engine's device.
class Residence {
 public:
  explicit Residence(const Engine& engine);

  enum class Role { Input, Output };

  /// Points `view` at an array on this device or on the host, and refuses all else. A View is taken at its word.
  DeviceArray import(nb::handle array, Role role, const std::string& name, TensorView& view) const;
  nb::ndarray<nb::array_api> allocate(const Engine& engine, const std::string& dtype, const Dims& shape) const;

 private:
  nb::dlpack::device device_;
};

}  // namespace eaves::python
