#include "builder/trials/random_input.h"

#include <cmath>
#include <numeric>

#include "base/elements.h"
#include "base/hash.h"
#include "base/math.h"
#include "builder/trials/oracle.h"

namespace eaves::builder {
namespace {

// Primes, so that the pattern does not repeat in step with a tensor's axes.
constexpr int64_t kPatternLength = 32749;
constexpr int64_t kFewestRows = 61;

/// Elements lie only in the first `length` of every `pitch` positions from the offset.
struct Rows {
  int64_t length = 1;
  int64_t pitch = 0;

  bool have_gaps() const { return length < pitch; }
};

Rows rows_of(const Footprint& footprint, int64_t buffer_length) {
  Rows rows;
  for (size_t axis = 0; axis < footprint.shape.size(); ++axis) {
    if (footprint.shape[axis] <= 1) continue;
    if (footprint.strides[axis] == 1)
      rows.length += footprint.shape[axis] - 1;
    else
      rows.pitch = std::gcd(rows.pitch, footprint.strides[axis]);
  }
  if (rows.pitch == 0 && buffer_length <= kPatternLength) rows.pitch = buffer_length;
  return rows;
}

double random_real(uint64_t bits, const Domain& domain) {
  const double fraction = static_cast<double>(bits % 2048 | 1) / 2048;
  return domain.has_negative_floats && (bits & 2048) != 0 ? -fraction : fraction;
}

/// Activations are mostly small, or their sums would all saturate, but they reach both ends of their type.
int64_t random_code(uint64_t bits, DType dtype) {
  return wrap_to(dtype, static_cast<int64_t>(bits)) >> (bits >> 8) % 8;
}

}  // namespace

RandomInput::RandomInput(const View& view, const Bindings& sizes, const Domain& domain, uint64_t seed)
    : footprint_(Footprint::of(view, sizes)) {
  const int64_t buffer_length = bytes() / footprint_.element_bytes;
  const Rows rows = rows_of(footprint_, buffer_length);
  const int64_t period =
      rows.have_gaps() ? rows.pitch * std::max(kFewestRows, kPatternLength / rows.pitch | 1) : kPatternLength;
  const int64_t length = std::min(period, buffer_length);

  pattern_ = Tensor(view.dtype, {length});
  void* const data = pattern_.mutable_data();
  const uint64_t integer_count = view.dtype == DType::Bool ? 2 : domain.integer_count;
  for (int64_t position = 0; position < length; ++position) {
    const uint64_t bits = hash_combine(seed, position);
    const bool is_gap = rows.have_gaps() && floor_mod(position - footprint_.offset, rows.pitch) >= rows.length;
    if (is_float(view.dtype))
      write_real(view.dtype, data, position, is_gap ? std::nan("") : random_real(bits, domain));
    else if (domain.has_any_bytes && (view.dtype == DType::Int8 || view.dtype == DType::UInt8))
      write_integer(view.dtype, data, position, random_code(bits, view.dtype));
    else
      write_integer(view.dtype, data, position, static_cast<int64_t>(bits % integer_count));
  }
}

int64_t RandomInput::bytes() const {
  return round_up(footprint_.end() * footprint_.element_bytes + 1, kBufferAlignment);
}

ops::ElementSource RandomInput::elements() const {
  return {footprint_.shape, [this](std::span<const int64_t> positions, std::span<Scalar> into) {
            const int64_t length = pattern_.element_count();
            for (size_t i = 0; i < positions.size(); ++i)
              into[i] = read_scalar(pattern_.dtype(), pattern_.data(), footprint_.position(positions[i]) % length);
          }};
}

}  // namespace eaves::builder
