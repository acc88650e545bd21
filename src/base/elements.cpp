#include "base/elements.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/fail.h"
#include "base/half.h"
#include "base/math.h"
#include "base/small_floats.h"

namespace eaves {
namespace {

/// Rounds to a float whose last bit is set if anything was lost, so that rounding it further is as good as rounding
/// the double once.
float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || std::isnan(value)) return nearest;
  const uint32_t truncated = std::bit_cast<uint32_t>(nearest) - (std::abs(nearest) > std::abs(value) ? 1 : 0);
  return std::bit_cast<float>(truncated | 1);
}

// The element types that C++ lacks. A stored Bool may be any byte, which a C++ bool may not.

struct Half {
  uint16_t bits;
  Half() = default;
  explicit Half(double value) : bits(float_to_half(round_to_odd(value))) {}
  operator float() const { return half_to_float(bits); }
};

struct BFloat {
  uint16_t bits;
  BFloat() = default;
  explicit BFloat(double value) : bits(float_to_bfloat(round_to_odd(value))) {}
  operator float() const { return bfloat_to_float(bits); }
};

struct Flag {
  uint8_t byte;
  Flag() = default;
  explicit Flag(double value) : byte(value != 0 ? 1 : 0) {}
  operator int() const { return byte != 0 ? 1 : 0; }
};

template <DType kType>
struct SmallFloat {
  uint8_t bits;
  SmallFloat() = default;
  explicit SmallFloat(double value) : bits(encode_small_float(kType, value)) {}
  operator float() const { return static_cast<float>(decode_small_float(kType, bits)); }
};

/// Takes the values from kLowest to kLowest + kCount - 1.
template <int kLowest, int kCount>
struct SmallInteger {
  uint8_t bits;
  SmallInteger() = default;
  template <class From>
  explicit SmallInteger(From value) {
    if constexpr (std::is_integral_v<From>) {
      bits = value & (kCount - 1);
    } else {
      const auto real = static_cast<double>(value);
      bits = std::isnan(real)
                 ? 0
                 : static_cast<int>(std::clamp<double>(real, kLowest, kLowest + kCount - 1)) & (kCount - 1);
    }
  }
  operator int() const { return ((bits - kLowest) & (kCount - 1)) + kLowest; }
};

/// Calls `use` with a value of the C++ type that stores `dtype`.
template <class Use>
auto with_type(DType dtype, const Use& use) {
  switch (dtype) {
    case DType::Float32: return use(float{});
    case DType::Float64: return use(double{});
    case DType::Float16: return use(Half{});
    case DType::BFloat16: return use(BFloat{});
    case DType::Int8: return use(int8_t{});
    case DType::Int16: return use(int16_t{});
    case DType::Int32: return use(int32_t{});
    case DType::Int64: return use(int64_t{});
    case DType::UInt8: return use(uint8_t{});
    case DType::UInt16: return use(uint16_t{});
    case DType::UInt32: return use(uint32_t{});
    case DType::UInt64: return use(uint64_t{});
    case DType::Bool: return use(Flag{});
    case DType::Float8E4M3FN: return use(SmallFloat<DType::Float8E4M3FN>{});
    case DType::Float8E4M3FNUZ: return use(SmallFloat<DType::Float8E4M3FNUZ>{});
    case DType::Float8E5M2: return use(SmallFloat<DType::Float8E5M2>{});
    case DType::Float8E5M2FNUZ: return use(SmallFloat<DType::Float8E5M2FNUZ>{});
    case DType::Float8E8M0: return use(SmallFloat<DType::Float8E8M0>{});
    case DType::Float4E2M1: return use(SmallFloat<DType::Float4E2M1>{});
    case DType::Int4: return use(SmallInteger<-8, 16>{});
    case DType::UInt4: return use(SmallInteger<0, 16>{});
    case DType::Int2: return use(SmallInteger<-2, 4>{});
    case DType::UInt2: return use(SmallInteger<0, 4>{});
  }
  broken("an element type is known");
}

template <class T>
T load(const void* data, int64_t index) {
  T value;
  std::memcpy(&value, static_cast<const std::byte*>(data) + index * int64_t{sizeof(T)}, sizeof(T));
  return value;
}

template <class T>
void store(void* data, int64_t index, T value) {
  std::memcpy(static_cast<std::byte*>(data) + index * int64_t{sizeof(T)}, &value, sizeof(T));
}

/// Converts as Op::Cast does: floats saturate to integers, and integers wrap.
template <class To, class From>
To converted(From value) {
  if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
    using Limits = std::numeric_limits<To>;
    const auto real = static_cast<double>(value);
    if (std::isnan(real)) return 0;
    if (real <= static_cast<double>(Limits::min())) return Limits::min();
    if (real >= static_cast<double>(Limits::max())) return Limits::max();
    return static_cast<To>(real);
  } else {
    return static_cast<To>(value);
  }
}

template <class To>
void read_run(DType dtype, const void* data, int64_t first, std::span<To> into) {
  with_type(dtype, [&]<class T>(T) {
    for (int64_t index = first; To & value : into) value = converted<To>(load<T>(data, index++));
  });
}

template <class To>
std::vector<To> read_all(const Tensor& tensor) {
  std::vector<To> values(tensor.element_count());
  read_run<To>(tensor.dtype(), tensor.data(), 0, values);
  return values;
}

template <class From>
Tensor tensor_of(DType dtype, Dims shape, std::span<const From> values) {
  Tensor tensor(dtype, std::move(shape));
  ensure(tensor.element_count() == std::ssize(values), "there is one value for each element");
  void* data = tensor.mutable_data();
  with_type(dtype, [&]<class T>(T) {
    for (int64_t index = 0; const From value : values) store(data, index++, converted<T>(value));
  });
  return tensor;
}

}  // namespace

int64_t element_count(const Dims& shape) {
  int64_t count = 1;
  bool overflows = false;
  for (const int64_t size : shape) {
    if (size < 0) fail(ErrorKind::BadInput, "the shape {} has a negative size", to_string(shape));
    overflows |= __builtin_mul_overflow(count, size, &count);
  }
  if (overflows && std::ranges::count(shape, 0) == 0)
    fail(ErrorKind::BadInput, "the shape {} has more elements than 64 bits can count", to_string(shape));
  return count;
}

int64_t byte_size(DType dtype, int64_t count) {
  int64_t bits = 0;
  if (count < 0 || __builtin_mul_overflow(count, std::max(bit_width(dtype), 8), &bits))
    fail(ErrorKind::BadInput, "no tensor can hold {} elements of {}", count, to_string(dtype));
  return ceil_div(bits, 8);
}

double read_real(DType dtype, const void* data, int64_t index) {
  return with_type(dtype, [&]<class T>(T) { return converted<double>(load<T>(data, index)); });
}

int64_t read_integer(DType dtype, const void* data, int64_t index) {
  return with_type(dtype, [&]<class T>(T) { return converted<int64_t>(load<T>(data, index)); });
}

void write_real(DType dtype, void* data, int64_t index, double value) {
  with_type(dtype, [&]<class T>(T) { store(data, index, converted<T>(value)); });
}

void write_integer(DType dtype, void* data, int64_t index, int64_t value) {
  with_type(dtype, [&]<class T>(T) { store(data, index, converted<T>(value)); });
}

void read_floats(const Tensor& tensor, int64_t first, std::span<float> into) {
  ensure(first >= 0 && first + std::ssize(into) <= tensor.element_count(), "a run lies within its tensor");
  read_run(tensor.dtype(), tensor.data(), first, into);
}

double round_to(DType dtype, double value) {
  return with_type(dtype, [&]<class T>(T) { return static_cast<double>(converted<T>(value)); });
}

int64_t wrap_to(DType dtype, int64_t value) {
  return with_type(dtype, [&]<class T>(T) { return converted<int64_t>(converted<T>(value)); });
}

int64_t saturate(DType dtype, double value) {
  return with_type(dtype, [&]<class T>(T) { return converted<int64_t>(converted<T>(value)); });
}

Tensor tensor_of_reals(DType dtype, Dims shape, std::span<const double> values) {
  return tensor_of(dtype, std::move(shape), values);
}

Tensor tensor_of_integers(DType dtype, Dims shape, std::span<const int64_t> values) {
  return tensor_of(dtype, std::move(shape), values);
}

std::vector<double> reals_of(const Tensor& tensor) { return read_all<double>(tensor); }
std::vector<int64_t> integers_of(const Tensor& tensor) { return read_all<int64_t>(tensor); }

}  // namespace eaves
