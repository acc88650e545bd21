#include "arrays.h"

#include <algorithm>

namespace eaves::python {
namespace {

using Code = nb::dlpack::dtype_code;

struct TypePair {
  DType dtype;
  Code code;

  nb::dlpack::dtype dlpack() const { return {static_cast<uint8_t>(code), static_cast<uint8_t>(bit_width(dtype)), 1}; }
};

constexpr TypePair kTypes[] = {
    {DType::Float32, Code::Float}, {DType::Float16, Code::Float}, {DType::BFloat16, Code::Bfloat},
    {DType::Float64, Code::Float}, {DType::Int64, Code::Int},     {DType::Int32, Code::Int},
    {DType::Int16, Code::Int},     {DType::Int8, Code::Int},      {DType::UInt8, Code::UInt},
    {DType::UInt16, Code::UInt},   {DType::UInt32, Code::UInt},   {DType::UInt64, Code::UInt},
    {DType::Bool, Code::Bool},
};

constexpr int32_t kHost = nb::device::cpu::value;
constexpr int32_t kCuda = nb::device::cuda::value;
constexpr int32_t kPinned = nb::device::cuda_host::value;

std::string describe(nb::dlpack::device device) {
  if (device.device_type == kCuda) return "cuda:" + std::to_string(device.device_id);
  return device.device_type == kHost ? "the host" : "a device of DLPack type " + std::to_string(device.device_type);
}

}  // namespace

NamedTensors borrow_tensors(const std::map<std::string, ConstHostArray>& arrays) {
  NamedTensors tensors;
  for (const auto& [name, array] : arrays) {
    const auto& [bytes, type_name, shape] = array;
    if (const std::optional<DType> dtype = parse_dtype(type_name)) {
      const Tensor& tensor = tensors[name] = Tensor::borrow(*dtype, shape, bytes.data());
      if (tensor.byte_size() == bytes.size()) continue;
    }
    throw Error(ErrorKind::BadInput,
                "input '" + name + "' is " + type_name + ", which eaves does not take; convert it first");
  }
  return tensors;
}

HostArray share_tensor(const Tensor& tensor) {
  const Bytes bytes(const_cast<std::byte*>(tensor.data()), {tensor.byte_size()}, keeping(tensor));
  return {bytes, to_string(tensor.dtype()), tensor.shape()};
}

std::map<std::string, HostArray> adopt_tensors(const NamedTensors& tensors) {
  std::map<std::string, HostArray> arrays;
  for (const auto& [name, tensor] : tensors) arrays.emplace(name, share_tensor(tensor));
  return arrays;
}

DType dtype_named(std::string_view name) {
  if (const std::optional<DType> dtype = parse_dtype(name)) return *dtype;
  throw Error(ErrorKind::Usage, "unknown type '" + std::string(name) + "'; give NumPy's name for one, such as float16");
}

int64_t byte_size_of(const TensorView& view) {
  // A tensor checks for overflow. It reads no element, so any address will do.
  return static_cast<int64_t>(Tensor::borrow(view.dtype, view.shape, &view).byte_size());
}

Residence::Residence(const Engine& engine) : device_{kHost, 0} {
  if (constexpr std::string_view kPrefix = "cuda:"; engine.device().starts_with(kPrefix))
    device_ = {kCuda, std::stoi(engine.device().substr(kPrefix.size()))};
}

DeviceArray Residence::import(nb::handle array, Role role, const std::string& name, TensorView& view) const {
  const auto refusal = [&](const std::string& why) {
    return Error(ErrorKind::BadInput, (role == Role::Input ? "input '" : "output '") + name + "' " + why);
  };
  DeviceArray imported;
  if (nb::isinstance<TensorView>(array)) {
    view = nb::cast<const TensorView&>(array);
    return imported;
  }
  if (role == Role::Input) {
    if (!nb::try_cast(array, imported, false))
      throw refusal("is not an array that DLPack can describe; convert it first");
  } else {
    nb::ndarray<> writable;
    if (!nb::try_cast(array, writable, false)) throw refusal("is not a writable array that DLPack can describe");
    imported = DeviceArray(writable);
  }

  const nb::dlpack::device device{imported.device_type(), imported.device_id()};
  const bool is_on_host = device.device_type == kHost || device.device_type == kPinned;
  if (!is_on_host && (device.device_type != device_.device_type || device.device_id != device_.device_id))
    throw refusal("is on " + describe(device) + ", but the engine is on " + describe(device_) + "; move it there");
  const TypePair* type = std::ranges::find(kTypes, imported.dtype(), &TypePair::dlpack);
  if (type == std::end(kTypes)) throw refusal("is of a type that eaves does not take through DLPack; convert it first");

  view.data = const_cast<void*>(imported.data());  // No step writes to an input.
  view.dtype = type->dtype;
  view.shape.assign(imported.shape_ptr(), imported.shape_ptr() + imported.ndim());
  view.byte_strides.assign(imported.stride_ptr(), imported.stride_ptr() + imported.ndim());
  for (int64_t& stride : view.byte_strides) stride *= static_cast<int64_t>(imported.itemsize());
  view.on_host = is_on_host && device_.device_type != kHost;
  return imported;
}

nb::ndarray<nb::array_api> Residence::allocate(const Engine& engine, const std::string& dtype,
                                               const Dims& shape) const {
  const TypePair* type = std::ranges::find(kTypes, parse_dtype(dtype), &TypePair::dtype);
  if (type == std::end(kTypes))
    throw Error(ErrorKind::Unsupported, dtype + " cannot pass through DLPack; use NumPy arrays");
  const std::vector<size_t> sizes(shape.begin(), shape.end());
  const DeviceBuffer buffer = engine.allocate(byte_size_of({.dtype = type->dtype, .shape = shape}));
  return {buffer.data(), sizes.size(),   sizes.data(),        keeping(buffer),
          nullptr,       type->dlpack(), device_.device_type, device_.device_id};
}

}  // namespace eaves::python
