#include "cli/files/npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <deque>
#include <utility>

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
  uint64_t start = 0;  ///< Of the elements.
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

/// `head` is all or the first part of a file of `size` bytes.
Header read_header(Bytes head, uint64_t size, const std::string& path) {
  require(is_npy(head), "'{}' is not a NumPy array; save it with numpy.save", path);
  const auto expect = [&](bool is_there) { require(is_there, "'{}' is truncated; save or copy it again", path); };
  Bytes rest = head.subspan(kMagic.size());
  const auto take = [&](uint64_t count) {
    expect(count <= rest.size());
    return std::exchange(rest, rest.subspan(count)).first(count);
  };
  const bool first_version = take(2)[0] == std::byte{1};
  Header header = parse_header(as_text(take(little_endian(take(first_version ? 2 : 4)))), path);
  header.start = head.size() - rest.size();
  expect(std::cmp_less_equal(byte_size(header.dtype, element_count(header.shape)), size - header.start));
  return header;
}

Stack open_member(const ZipMember& member, const std::string& path) {
  constexpr uint64_t kLongestHeader = 1 << 16;
  const auto reader = std::make_shared<MemberReader>(member);
  std::vector<std::byte> head(std::min(member.size, kLongestHeader));
  reader->read(0, head);
  const Header header = read_header(head, member.size, path);
  const auto read_item = [reader, header](int64_t index, const Dims& shape) {
    Tensor item(header.dtype, shape);
    reader->read(header.start + index * item.byte_size(), {item.mutable_data(), item.byte_size()});
    return header.big_endian || header.column_major
               ? rearranged({header.dtype, header.big_endian, header.column_major, shape}, item.data())
               : item;
  };
  if (header.shape.empty()) return {{}, [scalar = read_item(0, {})](int64_t /*index*/) { return scalar; }};

  const Dims item_shape(header.shape.begin() + 1, header.shape.end());
  if (!header.column_major) return {header.shape, [=](int64_t index) { return read_item(index, item_shape); }};
  return {header.shape, [item_shape, whole = read_item(0, header.shape)](int64_t index) {
            const int64_t bytes = byte_size(whole.dtype(), element_count(item_shape));
            return Tensor::borrow(whole.dtype(), item_shape, whole.data() + index * bytes).clone();
          }};
}

/// What `open` makes of each member, by the array's name.
template <class Open>
auto arrays_in(const SharedBytes& file, const std::string& path, const Open& open) {
  std::map<std::string, decltype(open(ZipMember(), path))> arrays;
  for (const ZipMember& member : list_zip(file, path)) {
    const std::string name =
        member.name.substr(0, member.name.size() - (member.name.ends_with(kSuffix) ? kSuffix.size() : 0));
    require(arrays.emplace(name, open(member, text("{}/{}", path, member.name))).second,
            "'{}' holds two arrays named '{}'; save only one", path, name);
  }
  return arrays;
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

Tensor read_npy(const SharedBytes& file, const std::string& path) {
  const Header header = read_header(file.bytes, file.bytes.size(), path);
  const std::byte* elements = file.bytes.data() + header.start;
  if (header.big_endian || header.column_major) return rearranged(header, elements);
  return Tensor::borrow(header.dtype, header.shape, elements, file.owner).aligned();
}

NamedTensors read_npz(const SharedBytes& file, const std::string& path) {
  return arrays_in(file, path,
                   [](const ZipMember& member, const std::string& name) { return read_npy(unpack(member), name); });
}

Stack open_npy(const SharedBytes& file, const std::string& path) {
  return open_member({.packed = file, .size = file.bytes.size()}, path);
}

std::map<std::string, Stack> open_npz(const SharedBytes& file, const std::string& path) {
  return arrays_in(file, path, open_member);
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
