// DequantizePacked: GGUF's block formats, each as the formula of element j of a block.
#include <algorithm>
#include <array>

#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "ops/bit_cast.h"

namespace eaves::onnx {
namespace {

using Table = std::initializer_list<int64_t>;

Expr real(const Expr& x) { return cast(DType::Float32, x); }

Expr looked_up(Table table, const Expr& position) {
  Expr entry = 0;
  for (int64_t i = 0; const int64_t value : table) entry = select(equal(position, i++), value, entry);
  return entry;
}

/// The bytes of one block.
class Block {
 public:
  Block(Graph& graph, Value* blocks, Reader& at, Expr number)
      : graph_(graph), blocks_(blocks), at_(at), number_(std::move(number)) {}

  Expr byte(const Expr& offset) const { return cast(DType::Int64, at_.padded(blocks_, {number_, offset})); }
  Expr signed_byte(const Expr& offset) const { return floor_mod(byte(offset) + 128, 256) - 128; }
  Expr half(int64_t offset) const { return field(offset, DType::UInt16, DType::Float16); }
  Expr single(int64_t offset) const { return field(offset, DType::UInt32, DType::Float32); }

  /// Code j of those of `bits` bits from `offset` on. Each run of `width` bytes holds consecutive codes in its lowest
  /// bits, then further ones in the next bits, and so on.
  Expr code(int64_t offset, int64_t bits, int64_t width, const Expr& j) const {
    const int64_t planes = 8 / bits;
    const Expr plane = floor_mod(floor_div(j, width), planes);
    const Expr whole = byte(offset + floor_div(j, width * planes) * width + floor_mod(j, width));
    Expr shifted = whole;
    for (int64_t i = 1; i < planes; ++i)
      shifted = select(equal(plane, i), floor_div(whole, int64_t{1} << (i * bits)), shifted);
    return floor_mod(shifted, int64_t{1} << bits);
  }

 private:
  Expr field(int64_t offset, DType word, DType dtype) const {
    Value* words = ops::indexed(graph_, {blocks_->shape()[0]}, [&](Reader& at, const Index& i) {
      Expr value = 0;
      for (int64_t place = bit_width(word) / 8; place-- > 0;)
        value = value * 256 + cast(DType::Int64, at(blocks_, {i[0], offset + place}));
      return cast(word, value);
    });
    return real(at_(ops::bit_cast(graph_, words, dtype), {number_}));
  }

  Graph& graph_;
  Value* blocks_;
  Reader& at_;
  Expr number_;
};

Expr five_bits(const Block& b, int64_t offset, const Expr& j) {
  return b.code(offset + 4, 4, 16, j) + 16 * b.code(offset, 1, 1, j);
}

Expr nonlinear(const Expr& code) {
  return real(looked_up({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}, code));
}

Expr twice_float4(const Expr& code) {
  return real(looked_up({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, code));
}

Expr two_to(const Expr& exponent) { return binary(Op::Pow, Expr(2.0), cast(DType::Float64, exponent)); }

/// Each 32 codes have a scale and a minimum of six bits. Those of the last four groups lend their top bits to the
/// first.
Expr with_minimum(const Block& b, const Expr& j, const Expr& code) {
  const Expr group = floor_div(j, 32);
  const auto six_bits = [&](int64_t offset, const Expr& low) {
    return real(select(less(group, 4), floor_mod(b.byte(offset + group), 64),
                       low + 16 * floor_div(b.byte(offset + group - 4), 64)));
  };
  const Expr lows = b.byte(8 + group);
  return b.half(0) * six_bits(4, floor_mod(lows, 16)) * real(code) - b.half(2) * six_bits(8, floor_div(lows, 16));
}

Expr q2_k(const Block& b, const Expr& j) {
  const Expr both = b.byte(floor_div(j, 16));
  return b.half(80) * real(floor_mod(both, 16)) * real(b.code(16, 2, 32, j)) - b.half(82) * real(floor_div(both, 16));
}

Expr q3_k(const Block& b, const Expr& j) {
  const Expr scale = b.code(96, 4, 8, floor_div(j, 16)) + 16 * b.code(104, 2, 4, floor_div(j, 16)) - 32;
  return b.half(108) * real(scale) * real(b.code(32, 2, 32, j) + 4 * b.code(0, 1, 32, j) - 4);
}

Expr q6_k(const Block& b, const Expr& j) {
  return b.half(208) * real(b.signed_byte(192 + floor_div(j, 16))) *
         real(b.code(0, 4, 64, j) + 16 * b.code(128, 2, 32, j) - 32);
}

Expr iq4_xs(const Block& b, const Expr& j) {
  const Expr scale = b.code(4, 4, 1, floor_div(j, 32)) + 16 * b.code(2, 2, 1, floor_div(j, 32)) - 32;
  return b.half(0) * real(scale) * nonlinear(b.code(8, 4, 16, j));
}

/// A byte is a fraction whose first digits in base 3 are the codes. They lie in runs of 32, 16 and 4 bytes.
Expr tq1_0(const Block& b, const Expr& j) {
  const auto digit = [&](int64_t offset, int64_t width, const Expr& place) {
    const Expr fraction = floor_mod(
        b.byte(offset + floor_mod(place, width)) * looked_up({1, 3, 9, 27, 81}, floor_div(place, width)), 256);
    return floor_div(fraction * 3, 256) - 1;
  };
  return b.half(52) * real(select(less(j, 160), digit(0, 32, j),
                                  select(less(j, 240), digit(32, 16, j - 160), digit(48, 4, j - 240))));
}

/// Each 16 codes have a scale that is an unsigned float8.
Expr nvfp4(const Block& b, const Expr& j) {
  const Expr bits = b.byte(floor_div(j, 16));
  const Expr exponent = floor_mod(floor_div(bits, 8), 16);
  const Expr mantissa = select(equal(bits, 127), 0, floor_mod(bits, 8) + 8 * min(exponent, 1));
  return real(mantissa) * real(two_to(max(exponent, 1) - 11)) * twice_float4(b.code(4, 4, 8, j));
}

struct Format {
  std::string_view name;
  int64_t elements;
  int64_t bytes;
  Expr (*element)(const Block& b, const Expr& j);
};

using B = const Block&;
using J = const Expr&;
constexpr auto kFormats = std::to_array<Format>({
    {"gguf:q4_0", 32, 18, [](B b, J j) { return b.half(0) * real(b.code(2, 4, 16, j) - 8); }},
    {"gguf:q4_1", 32, 20, [](B b, J j) { return b.half(0) * real(b.code(4, 4, 16, j)) + b.half(2); }},
    {"gguf:q5_0", 32, 22, [](B b, J j) { return b.half(0) * real(five_bits(b, 2, j) - 16); }},
    {"gguf:q5_1", 32, 24, [](B b, J j) { return b.half(0) * real(five_bits(b, 4, j)) + b.half(2); }},
    {"gguf:q8_0", 32, 34, [](B b, J j) { return b.half(0) * real(b.signed_byte(2 + j)); }},
    {"gguf:q8_1", 32, 36, [](B b, J j) { return b.half(0) * real(b.signed_byte(4 + j)); }},
    {"gguf:q2_k", 256, 84, q2_k},
    {"gguf:q3_k", 256, 110, q3_k},
    {"gguf:q4_k", 256, 144, [](B b, J j) { return with_minimum(b, j, b.code(16, 4, 32, j)); }},
    {"gguf:q5_k", 256, 176,
     [](B b, J j) { return with_minimum(b, j, b.code(48, 4, 32, j) + 16 * b.code(16, 1, 32, j)); }},
    {"gguf:q6_k", 256, 210, q6_k},
    {"gguf:q8_k", 256, 292, [](B b, J j) { return b.single(0) * real(b.signed_byte(4 + j)); }},
    {"gguf:iq4_nl", 32, 18, [](B b, J j) { return b.half(0) * nonlinear(b.code(2, 4, 16, j)); }},
    {"gguf:iq4_xs", 256, 136, iq4_xs},
    {"gguf:tq1_0", 256, 54, tq1_0},
    {"gguf:tq2_0", 256, 66, [](B b, J j) { return b.half(64) * real(b.code(0, 2, 32, j) - 1); }},
    {"gguf:mxfp4", 32, 17, [](B b, J j) { return real(two_to(b.byte(0) - 128)) * twice_float4(b.code(1, 4, 16, j)); }},
    {"gguf:nvfp4", 64, 36, nvfp4},
    {"gguf:q1_0", 128, 18, [](B b, J j) { return b.half(0) * real(2 * b.code(2, 1, 1, j) - 1); }},
    {"gguf:q2_0", 64, 18, [](B b, J j) { return b.half(0) * real(b.code(2, 2, 1, j) - 1); }},
});

Results lower_dequantize_packed(const Call& call) {
  Graph& graph = call.graph();
  const auto format = std::ranges::find(kFormats, call.string("format"), &Format::name);
  if (format == kFormats.end())
    fail(ErrorKind::Unsupported, "its format '{}' is none of: {}", call.string("format"),
         join(kFormats, ", ", [](const Format& known) { return known.name; }));
  const Shape shape = call.sizes("shape");
  require(!shape.empty(), "it lacks its attribute 'shape'");
  const Expr count =
      product(part(shape, 0, std::ssize(shape) - 1)) * exact_quotient(shape.back(), format->elements, "last size");
  require(call.input("x")->dtype() == DType::UInt8, "its input must be uint8, not {}",
          to_string(call.input("x")->dtype()));
  Value* blocks = reshaped(graph, call.shaped("x", {count * format->bytes}), {count, format->bytes});
  Value* values = ops::indexed(graph, {count, format->elements}, [&](Reader& at, const Index& i) {
    return cast(call.dtype("output_dtype"), format->element(Block(graph, blocks, at, i[0]), i[1]));
  });
  return {reshaped(graph, values, shape)};
}

}  // namespace

std::vector<Operator> gguf_operators() {
  return {{"DequantizePacked", 29, "x", "format output_dtype=1 shape", lower_dequantize_packed,
           "Not the IQ1, IQ2 and IQ3 formats, which need codebooks."}};
}

}  // namespace eaves::onnx
