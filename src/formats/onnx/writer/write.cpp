#include <filesystem>
#include <protozero/buffer_string.hpp>

#include "base/fail.h"
#include "base/file.h"
#include "base/math.h"
#include "formats/common/wire.h"
#include "formats/onnx/element_types.h"
#include "formats/onnx/export.h"

namespace eaves::onnx {
namespace {

using namespace formats;

/// Bytes in protobuf's wire format. Weights are only referred to, so nesting a message never copies them.
class Encoded {
 public:
  Encoded& integer(uint32_t field, int64_t value) { return number(varint(field)).number(value); }

  Encoded& real(uint32_t field, float value) {
    return number(fixed32(field)).verbatim({reinterpret_cast<const char*>(&value), sizeof value});
  }

  Encoded& string(uint32_t field, std::string_view value) {
    return number(delimited(field)).number(value.size()).verbatim(value);
  }

  Encoded& unless_empty(uint32_t field, std::string_view value) { return value.empty() ? *this : string(field, value); }

  Encoded& message(uint32_t field, const Encoded& inner) {
    number(delimited(field)).number(inner.size());
    for (const auto& [offset, tensor] : inner.tensors_) tensors_.emplace_back(own_.size() + offset, tensor);
    tensor_bytes_ += inner.tensor_bytes_;
    return verbatim(inner.own_);
  }

  Encoded& verbatim(std::string_view bytes) {
    own_ += bytes;
    return *this;
  }

  Encoded& elements(const Tensor& tensor) {
    tensors_.emplace_back(own_.size(), tensor);
    tensor_bytes_ += tensor.byte_size();
    return *this;
  }

  int64_t size() const { return static_cast<int64_t>(own_.size() + tensor_bytes_); }

  void save(const std::string& path) const {
    const auto own = std::as_bytes(std::span(own_));
    std::vector<std::span<const std::byte>> pieces;
    size_t done = 0;
    for (const auto& [offset, tensor] : tensors_) {
      pieces.push_back(own.subspan(done, offset - done));
      pieces.emplace_back(tensor.data(), tensor.byte_size());
      done = offset;
    }
    pieces.push_back(own.subspan(done));
    write_file_atomically(path, pieces);
  }

 private:
  Encoded& number(uint64_t value) {
    protozero::add_varint_to_buffer(&own_, value);
    return *this;
  }

  std::string own_;
  std::vector<std::pair<size_t, Tensor>> tensors_;  ///< Each with its place in `own_`.
  size_t tensor_bytes_ = 0;
};

Encoded entry(std::string_view key, std::string_view value) { return Encoded().string(1, key).string(2, value); }

/// ONNX packs types below 8 bits, with the first element in the lowest bits.
Tensor packed(const Tensor& tensor) {
  const int width = bit_width(tensor.dtype());
  if (width >= 8) return tensor;
  const int64_t per_byte = 8 / width;
  Tensor bytes(DType::UInt8, {ceil_div(tensor.element_count(), per_byte)});
  for (int64_t i = 0, count = tensor.element_count(); i < count; ++i)
    bytes.mutable_data<uint8_t>()[i / per_byte] |= tensor.data<uint8_t>()[i] << (i % per_byte * width);
  return bytes;
}

Encoded encode(const model::Declaration& declaration) {
  enum : uint8_t { kName = 1, kType = 2 };
  Encoded encoded;
  encoded.string(kName, declaration.name).verbatim(declaration.unread);
  const auto* dtype = std::get_if<DType>(&declaration.type);
  if (dtype == nullptr || Message(declaration.unread).next(kType)) return encoded;

  enum : uint8_t { kTensor = 1, kElemType = 1, kShape = 2, kDim = 1, kValue = 1, kParam = 2 };
  Encoded tensor;
  tensor.integer(kElemType, element_type_code(*dtype));
  if (declaration.shape) {
    Encoded shape;
    for (const auto& [size, name] : *declaration.shape)
      shape.message(kDim, size ? Encoded().integer(kValue, *size) : Encoded().unless_empty(kParam, name));
    tensor.message(kShape, shape);
  }
  return encoded.message(kType, Encoded().message(kTensor, tensor));
}

void add_opsets(Encoded& encoded, uint32_t field, const model::Opsets& opsets) {
  for (const auto& [domain, version] : opsets) encoded.message(field, Encoded().string(1, domain).integer(2, version));
}

/// Encodes the messages that hold tensors.
class ModelEncoder {
 public:
  /// With a `location`, large tensors go to data() instead.
  explicit ModelEncoder(std::string location = {}) : location_(std::move(location)) {}

  const Encoded& data() const { return data_; }

  Encoded whole(const Model& model) {
    enum : uint8_t { kIrVersion = 1, kProducer = 2, kGraph = 7, kOpset = 8, kMetadata = 14, kFunction = 25 };
    constexpr int64_t kFirstWithInitializersApartFromInputs = 4;
    Encoded encoded;
    encoded.integer(kIrVersion, std::max(model.format_version, kFirstWithInitializersApartFromInputs));
    // A producer that was read is among the unread fields too, in its two parts.
    if (model.unread.empty()) encoded.unless_empty(kProducer, model.producer);
    encoded.message(kGraph, graph(model.graph));
    add_opsets(encoded, kOpset, model.opsets);
    for (const auto& [key, value] : model.metadata) encoded.message(kMetadata, entry(key, value));
    for (const model::Function& defined : model.functions) encoded.message(kFunction, function(defined));
    return encoded.verbatim(model.unread);
  }

 private:
  Encoded graph(const model::Graph& graph) {
    enum : uint8_t { kNode = 1, kName = 2, kInitializer = 5, kInput = 11, kOutput = 12, kValueInfo = 13, kSparse = 15 };
    Encoded encoded;
    for (const model::Node& member : graph.nodes) encoded.message(kNode, node(member));
    encoded.string(kName, graph.name);
    for (const auto& [name, value] : graph.initializers) {
      if (const auto* opaque = std::get_if<model::Opaque>(&value)) {
        encoded.string(opaque->kind == "sparse tensor" ? kSparse : kInitializer, opaque->message);
      } else {
        encoded.message(kInitializer, tensor(name, std::get<Tensor>(value)));
      }
    }
    for (const model::Declaration& input : graph.inputs) encoded.message(kInput, encode(input));
    for (const model::Declaration& output : graph.outputs) encoded.message(kOutput, encode(output));
    for (const model::Declaration& other : graph.intermediates) encoded.message(kValueInfo, encode(other));
    return encoded.verbatim(graph.unread);
  }

  Encoded function(const model::Function& function) {
    enum : uint8_t { kName = 1, kInput = 4, kOutput, kNode = 7, kOpset = 9, kDomain, kDefault, kOverload = 13 };
    Encoded encoded;
    encoded.string(kName, function.name).string(kDomain, function.domain).unless_empty(kOverload, function.overload);
    for (const model::Declaration& input : function.body.inputs) encoded.string(kInput, input.name);
    for (const model::Declaration& output : function.body.outputs) encoded.string(kOutput, output.name);
    for (const model::Node& member : function.body.nodes) encoded.message(kNode, node(member));
    add_opsets(encoded, kOpset, function.opsets);
    for (const auto& [name, value] : function.defaults) encoded.message(kDefault, attribute(name, value));
    return encoded.verbatim(function.unread);
  }

  Encoded node(const model::Node& node) {
    enum : uint8_t { kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5, kDomain = 7, kOverload = 8 };
    Encoded encoded;
    for (const std::string& input : node.inputs) encoded.string(kInput, input);
    for (const std::string& output : node.outputs) encoded.string(kOutput, output);
    encoded.unless_empty(kName, node.name).string(kOpType, node.op);
    for (const auto& [name, value] : node.attributes) encoded.message(kAttribute, attribute(name, value));
    return encoded.unless_empty(kDomain, node.domain).unless_empty(kOverload, node.overload).verbatim(node.unread);
  }

  Encoded attribute(const std::string& name, const model::Attribute& value) {
    if (const auto* opaque = std::get_if<model::Opaque>(&value)) return Encoded().verbatim(opaque->message);
    enum : uint8_t { kName = 1, kFloat, kInt, kString, kTensor, kGraph, kFloats, kInts, kStrings };
    enum : uint8_t { kType = 20, kReference = 21 };
    Encoded encoded;
    encoded.string(kName, name);
    // The code of each type is one less than its field's number.
    const auto typed = [&](int field) -> Encoded& { return encoded.integer(kType, field - 1); };
    if (const auto* real = std::get_if<double>(&value)) return typed(kFloat).real(kFloat, static_cast<float>(*real));
    if (const auto* integer = std::get_if<int64_t>(&value)) return typed(kInt).integer(kInt, *integer);
    if (const auto* string = std::get_if<std::string>(&value)) return typed(kString).string(kString, *string);
    if (const auto* held = std::get_if<Tensor>(&value)) return typed(kTensor).message(kTensor, tensor("", *held));
    if (const auto* body = std::get_if<model::Subgraph>(&value)) return typed(kGraph).message(kGraph, graph(**body));
    if (const auto* reals = std::get_if<std::vector<double>>(&value)) {
      for (const double real : *reals) encoded.real(kFloats, static_cast<float>(real));
      return typed(kFloats);
    }
    if (const auto* integers = std::get_if<Dims>(&value)) {
      for (const int64_t integer : *integers) encoded.integer(kInts, integer);
      return typed(kInts);
    }
    if (const auto* strings = std::get_if<std::vector<std::string>>(&value)) {
      for (const std::string& string : *strings) encoded.string(kStrings, string);
      return typed(kStrings);
    }
    const auto& reference = std::get<model::AttributeReference>(value);
    return encoded.integer(kType, reference.type).string(kReference, reference.name);
  }

  Encoded tensor(const std::string& name, const Tensor& tensor) {
    enum : uint8_t { kDims = 1, kDataType = 2, kName = 8, kRawData = 9, kExternalData = 13, kDataLocation = 14 };
    constexpr size_t kLeastExternal = 1024;  // Shape inference must be able to read the small ones.
    constexpr int64_t kAlignment = 64;
    Encoded encoded;
    for (const int64_t size : tensor.shape()) encoded.integer(kDims, size);
    encoded.integer(kDataType, element_type_code(tensor.dtype())).unless_empty(kName, name);
    const Tensor stored = packed(tensor);
    if (location_.empty() || stored.byte_size() < kLeastExternal)
      return encoded.message(kRawData, Encoded().elements(stored));

    data_.verbatim(std::string(floor_mod(-data_.size(), kAlignment), '\0'));
    encoded.message(kExternalData, entry("location", location_));
    encoded.message(kExternalData, entry("offset", std::to_string(data_.size())));
    encoded.message(kExternalData, entry("length", std::to_string(stored.byte_size())));
    data_.elements(stored);
    return encoded.integer(kDataLocation, 1);
  }

  std::string location_;
  Encoded data_;
};

void refuse_overwriting(const std::string& path, const Model& model) {
  std::error_code ignored;
  for (const std::string& kept : model.data_files)
    if (std::filesystem::equivalent(path, kept, ignored))
      fail(ErrorKind::Usage, "this would overwrite '{}', which holds the model's weights; choose another name", path);
}

}  // namespace

bool write(const Model& model, const std::string& path, bool external_data) {
  constexpr int64_t kLargestMessage = std::numeric_limits<int32_t>::max();
  refuse_overwriting(path, model);
  if (const Encoded whole = ModelEncoder().whole(model); !external_data && whole.size() <= kLargestMessage) {
    whole.save(path);
    return false;
  }
  const std::string data_file = data_file_of(path);
  refuse_overwriting(data_file, model);
  ModelEncoder encoder(std::filesystem::path(data_file).filename());
  const Encoded whole = encoder.whole(model);
  const bool has_data = encoder.data().size() > 0;
  if (has_data) encoder.data().save(data_file);
  whole.save(path);
  return has_data;
}

}  // namespace eaves::onnx
