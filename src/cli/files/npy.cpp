#include "cli/files/npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <deque>

#include "base/ceilings.h"
#include "base/elements.h"
#include "base/fail.h"
#include "base/math.h"
#include "cli/files/zip.h"
#include "cli/words.h"

namespace eaves::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kSuffix = ".npy";

struct TypeCode {
  std::string_view code;
  DType dtype;
};

// NumPy has no bfloat16 of its own, and saves that of ml_dtypes as two opaque bytes.
constexpr TypeCode kTypeCodes[] = {{"f4", DType::Float32},  {"f8", DType::Float64}, {"f2", DType::Float16},
                                   {"V2", DType::BFloat16}, {"i1", DType::Int8},    {"i2", DType::Int16},
                                   {"i4", DType::Int32},    {"i8", DType::Int64},   {"u1", DType::UInt8},
                                   {"u2", DType::UInt16},   {"u4", DType::UInt32},  {"u8", DType::UInt64},
                                   {"b1", DType::Bool},     {"V1", kOpaqueByte},    {"f1", kOpaqueByte}};

struct Header {
  DType dtype;
  bool big_endian;
  bool column_major;
  Dims shape;
};

/// The text after `key` in a Python dictionary; empty if it has no such key.
std::string_view value_after(std::string_view dictionary, std::string_view key) {
  const size_t colon = dictionary.find(':', dictionary.find(key));
  return colon == std::string_view::npos ? "" : trim(dictionary.substr(colon + 1));
}

std::optional<Dims> parse_tuple(std::string_view value) {
  const size_t close = value.find(')');
  if (!value.starts_with('(') || close == std::string_view::npos) return std::nullopt;
  Dims shape;
  for (const std::string_view piece : split(value.substr(1, close - 1), ',')) {
    if (trim(piece).empty()) continue;
    const auto size = parse_number<int64_t>(piece.substr(0, piece.find('L')));  // Python 2 wrote 224L.
    if (!size || *size < 0) return std::nullopt;
    shape.push_back(*size);
  }
  return shape;
}

Header parse_header(std::string_view dictionary, const std::string& path) {
  const std::string_view type = value_after(dictionary, "descr");
  const std::string_view order = value_after(dictionary, "fortran_order");
  const std::optional<Dims> shape = parse_tuple(value_after(dictionary, "shape"));
  if (type.size() < 4 || order.empty() || !shape || std::ssize(*shape) > kMostAxes)
    fail(ErrorKind::BadInput, "'{}' has a damaged header; save it again with numpy.save", path);

  const std::string_view code = type.substr(2, type.find(type[0], 2) - 2);
  const TypeCode* known = std::ranges::find(kTypeCodes, code, &TypeCode::code);
  require(known != std::end(kTypeCodes), "'{}' holds elements of the type {}; save plain numbers or booleans instead",
          path, type.substr(0, type.find(',')));
  return {
      .dtype = known->dtype, .big_endian = type[1] == '>', .column_major = order.starts_with("True"), .shape = *shape};
}

/// Copies the elements into row-major order and this machine's byte order.
Tensor rearranged(const Header& header, const std::byte* stored) {
  Tensor tensor(header.dtype, header.shape);
  const int64_t width = bit_width(header.dtype) / 8;
  const int64_t count = tensor.element_count();
  std::byte* element = tensor.mutable_data();
  for (int64_t index = 0; index < count; ++index, element += width) {
    int64_t position = index;
    if (header.column_major) {
      position = 0;
      for (int64_t axis = std::ssize(header.shape) - 1, rest = index; axis >= 0; rest /= header.shape[axis--])
        position = position * header.shape[axis] + rest % header.shape[axis];
    }
    std::memcpy(element, stored + position * width, width);
    if (header.big_endian) std::reverse(element, element + width);
  }
  return tensor;
}

std::string header_of(const Tensor& tensor) {
  constexpr int64_t kPrefixSize = 10, kAlignment = 64;
  const TypeCode* type =
      std::ranges::find(kTypeCodes, is_opaque_byte(tensor.dtype()) ? kOpaqueByte : tensor.dtype(), &TypeCode::dtype);
  if (type == std::end(kTypeCodes))
    fail(ErrorKind::Unsupported, "NumPy's files cannot hold {}; cast that output in the model",
         to_string(tensor.dtype()));
  std::string dictionary = text("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}", type->code,
                                join(tensor.shape(), " ", [](int64_t size) { return text("{},", size); }));
  dictionary.resize(round_up(kPrefixSize + std::ssize(dictionary) + 1, kAlignment) - kPrefixSize, ' ');
  dictionary.back() = '\n';

  std::string header(kMagic);
  append_little_endian(header, 1, 2);  // Version 1.0.
  append_little_endian(header, dictionary.size(), 2);
  return header + dictionary;
}

}  // namespace

bool is_npy(Bytes bytes) { return as_text(bytes).starts_with(kMagic); }

Tensor read_npy(const SharedBytes& file, const std::string& path, Alignment alignment) {
  require(is_npy(file.bytes), "'{}' is not a NumPy array; save it with numpy.save", path);
  Bytes rest = file.bytes.subspan(kMagic.size());
  const auto take = [&](uint64_t count) {
    require(count <= rest.size(), "'{}' is truncated; save or copy it again", path);
    const Bytes taken = rest.first(count);
    rest = rest.subspan(count);
    return taken;
  };
  const bool first_version = take(2)[0] == std::byte{1};
  const Header header = parse_header(as_text(take(little_endian(take(first_version ? 2 : 4)))), path);
  const Bytes elements = take(byte_size(header.dtype, element_count(header.shape)));
  if (header.big_endian || header.column_major) return rearranged(header, elements.data());
  const Tensor array = Tensor::borrow(header.dtype, header.shape, elements.data(), file.owner);
  return alignment == Alignment::Any ? array : array.aligned();
}

NamedTensors read_npz(const SharedBytes& file, const std::string& path, Alignment alignment) {
  NamedTensors arrays;
  for (auto& [name, content] : read_zip(file, path)) {
    const Tensor array = read_npy(content, text("{}/{}", path, name), alignment);
    if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
    require(arrays.emplace(name, array).second, "'{}' holds two arrays named '{}'; save only one", path, name);
  }
  return arrays;
}

void write_npy(const std::string& path, const Tensor& array) {
  const std::string header = header_of(array);
  write_file_atomically(path, std::array{std::as_bytes(std::span(header)), Bytes(array.data(), array.byte_size())});
}

void write_npz(const std::string& path, const NamedTensors& arrays) {
  std::deque<std::string> headers;
  std::vector<ZipDraft> members;
  for (const auto& [name, tensor] : arrays) {
    const std::string& header = headers.emplace_back(header_of(tensor));
    members.push_back(
        {name + std::string(kSuffix), {std::as_bytes(std::span(header)), {tensor.data(), tensor.byte_size()}}});
  }
  write_zip(path, members);
}

}  // namespace eaves::cli
