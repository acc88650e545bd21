// Operators that draw random numbers. Each number is a hash of its position, so it is the same on every device.
#include "base/hash.h"
#include "formats/common/formulas.h"
#include "formats/tensorflow/lowering/call.h"
#include "ops/nonce.h"

namespace eaves::tensorflow {
namespace {

using Draw = std::function<Expr(Reader& at, const Expr& seed, const Expr& position)>;

/// A node with a seed draws the same numbers for all requests. Without one, each request has its own.
Value* drawn(const Call& call, const Shape& shape, const Draw& draw) {
  const uint64_t given = hash_combine(call.integer("seed", 0), call.integer("seed2", 0));
  const Expr stream = formulas::word(hash_combine(given, call.graph().node_count()));
  const Expr seed = call.flag("seed") || call.flag("seed2") ? stream : formulas::random_word(stream, ops::nonce());
  return ops::indexed(call.graph(), shape,
                      [&](Reader& at, const Index& i) { return draw(at, seed, flatten(i, shape)); });
}

/// As in TensorFlow, the numbers are as far apart as those just above 1. Dropout counts on 1 plus each being below 2.
Value* uniform(const Call& call, const Shape& shape, DType dtype) {
  const int bits = dtype == DType::BFloat16 ? 7 : dtype == DType::Float16 ? 10 : 23;
  return drawn(call, shape, [&](Reader& /*at*/, const Expr& seed, const Expr& position) {
    const Expr steps = formulas::shifted_right(formulas::random_word(seed, position), 64 - bits);
    return cast(dtype, cast(DType::Float32, steps) * (1.0 / (1 << bits)));
  });
}

Results lower_uniform(const Call& call) { return {uniform(call, call.sizes(0), call.dtype("dtype"))}; }

Results lower_normal(const Call& call) {
  return {drawn(call, call.sizes(0), [&](Reader& /*at*/, const Expr& seed, const Expr& position) {
    return cast(call.dtype("dtype"), formulas::normal(seed, position));
  })};
}

Results lower_integers(const Call& call) {
  return {drawn(call, call.sizes(0), [&](Reader& at, const Expr& seed, const Expr& position) {
    const auto bound = [&](size_t input) { return cast(DType::UInt64, at(call.input(input, 0, 0), {})); };
    const Expr low = bound(1);
    const Expr offset = floor_mod(formulas::random_word(seed, position), bound(2) - low);
    return cast(call.input(1)->dtype(), low + offset);
  })};
}

Results lower_multinomial(const Call& call) {
  Value* logits = converted(call.graph(), call.input(0, 2, 2), DType::Float32);
  Value* draws = uniform(call, {logits->shape()[0], call.size(1)}, DType::Float32);
  return {drawn_classes(call.graph(), logits, draws, call.dtype("output_dtype", DType::Int64))};
}

}  // namespace

std::vector<Operator> random_operators() {
  return {
      {"Multinomial", lower_multinomial},
      {"RandomStandardNormal", lower_normal},
      {"RandomUniform", lower_uniform},
      {"RandomUniformInt", lower_integers},
  };
}

}  // namespace eaves::tensorflow
