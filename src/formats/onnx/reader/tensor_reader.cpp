#include "formats/onnx/reader/tensor_reader.h"

#include <algorithm>
#include <utility>

#include "base/elements.h"
#include "base/fail.h"
#include "base/math.h"
#include "formats/onnx/element_types.h"

namespace eaves::onnx {
namespace {

/// A TensorProto's fields. Its elements are in one of the last four.
struct StoredTensor {
  std::string name;
  Dims shape;
  int64_t type = 0;
  bool is_external = false;
  ExternalData::Reference reference;
  std::vector<protozero::data_view> runs;  ///< raw_data, or packed floats and doubles, which look the same.
  std::vector<double> reals;
  std::vector<int64_t> integers;  ///< The bits, for floats of at most 16 bits. Packed bytes, for types below 8.
};

StoredTensor parse(Message message) {
  enum : uint8_t {
    kDims = 1,
    kDataType = 2,
    kFloatData = 4,
    kInt32Data = 5,
    kInt64Data = 7,
    kName = 8,
    kRawData = 9,
    kDoubleData = 10,
    kUInt64Data = 11,
    kExternalData = 13,
    kDataLocation = 14,
  };
  StoredTensor stored;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(kDims):
      case delimited(kDims): append_integers(message, stored.shape); break;
      case varint(kDataType): stored.type = message.get_int64(); break;
      case delimited(kName): stored.name = message.get_string(); break;
      case delimited(kRawData):
      case delimited(kFloatData):
      case delimited(kDoubleData): stored.runs.push_back(message.get_view()); break;
      case fixed32(kFloatData): stored.reals.push_back(message.get_float()); break;
      case fixed64(kDoubleData): stored.reals.push_back(message.get_double()); break;
      case varint(kInt32Data):
      case varint(kInt64Data):
      case varint(kUInt64Data):
      case delimited(kInt32Data):
      case delimited(kInt64Data):
      case delimited(kUInt64Data): append_integers(message, stored.integers); break;
      case delimited(kExternalData): stored.reference.insert(read_entry(message.get_message())); break;
      case varint(kDataLocation): stored.is_external = message.get_int64() == 1; break;
      default: message.skip();
    }
  }
  std::erase_if(stored.runs, [](const protozero::data_view& run) { return run.empty(); });
  return stored;
}

void require_stored(const StoredTensor& stored, size_t found, int64_t needed, std::string_view unit) {
  require(std::cmp_equal(found, needed), "it holds {} {}, but {} {} needs {}; export the model again", found, unit,
          element_type_name(stored.type), to_string(stored.shape), needed);
}

Tensor from_runs(const StoredTensor& stored, DType dtype, int64_t bytes, const std::shared_ptr<const void>& owner) {
  size_t found = 0;
  for (const protozero::data_view& run : stored.runs) found += run.size();
  require_stored(stored, found, bytes, "bytes");
  if (stored.runs.size() == 1) return Tensor::borrow(dtype, stored.shape, stored.runs.front().data(), owner);
  Tensor tensor(dtype, stored.shape);
  char* next = tensor.mutable_data<char>();
  for (const protozero::data_view& run : stored.runs) next = std::copy_n(run.data(), run.size(), next);
  return tensor;
}

Tensor from_integers(const StoredTensor& stored, DType dtype) {
  if (!is_float(dtype)) return tensor_of_integers(dtype, stored.shape, stored.integers);
  require(bit_width(dtype) <= 16, "it is {}, but holds integers", to_string(dtype));
  const Tensor bits =
      tensor_of_integers(bit_width(dtype) == 16 ? DType::UInt16 : DType::UInt8, stored.shape, stored.integers);
  return Tensor::borrow(dtype, stored.shape, bits.data()).clone();
}

Tensor elements_of(const StoredTensor& stored, DType dtype, const std::shared_ptr<const void>& owner,
                   ExternalData& external) {
  const int64_t count = element_count(stored.shape);
  const int64_t bytes = byte_size(dtype, count);
  if (stored.is_external && count > 0) {
    const SharedBytes data = external.find(stored.reference, bytes);
    return Tensor::borrow(dtype, stored.shape, data.bytes.data(), data.owner);
  }
  if (!stored.runs.empty() || (stored.integers.empty() && stored.reals.empty()))
    return from_runs(stored, dtype, bytes, owner);
  if (!stored.integers.empty()) {
    require_stored(stored, stored.integers.size(), count, "elements");
    return from_integers(stored, dtype);
  }
  require_stored(stored, stored.reals.size(), count, "elements");
  return tensor_of_reals(dtype, stored.shape, stored.reals);
}

/// Types below 8 bits are packed, with the first element in the lowest bits. eaves gives each a byte.
Tensor unpacked(StoredTensor stored, DType dtype, const std::shared_ptr<const void>& owner, ExternalData& external) {
  const int width = bit_width(dtype);
  const int64_t per_byte = 8 / width;
  const int64_t count = element_count(stored.shape);
  const Dims shape = std::exchange(stored.shape, {ceil_div(count, per_byte)});
  const Tensor packed = elements_of(stored, DType::UInt8, owner, external);
  Tensor tensor(dtype, shape);
  auto* elements = tensor.mutable_data<uint8_t>();
  for (int64_t i = 0; i < count; ++i)
    elements[i] = packed.data<uint8_t>()[i / per_byte] >> (i % per_byte * width) & ((1 << width) - 1);
  return tensor;
}

}  // namespace

model::Initializer read_tensor(Message message, const std::shared_ptr<const void>& owner, ExternalData& external) {
  const StoredTensor stored = parse(message);
  const std::optional<DType> dtype = element_type(stored.type);
  if (!dtype)
    return {stored.name, model::Opaque{element_type_name(stored.type) + " tensor", message.data().to_string()}};
  try {
    if (bit_width(*dtype) < 8) return {stored.name, unpacked(stored, *dtype, owner, external)};
    return {stored.name, elements_of(stored, *dtype, owner, external)};
  } catch (const Error& error) {
    fail(error.kind(), "tensor '{}': {}", stored.name, error.what());
  }
}

}  // namespace eaves::onnx
