// Operators that draw random numbers. Each number is a hash of its position, so it is the same on every device.
#include <bit>

#include "base/hash.h"
#include "formats/common/formulas.h"
#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "formats/onnx/lowering/scope.h"
#include "ops/compose.h"
#include "ops/elementwise.h"
#include "ops/nonce.h"

namespace eaves::onnx {
namespace {

/// A node's stream of numbers. Its "seed" chooses one for all requests; without that, each request has its own.
class Stream {
 public:
  explicit Stream(const Call& call) : trip_(call.scope().trip()) {
    const uint64_t place = hash_combine(1, call.scope().next_ticket());
    if (!call.has("seed")) {
      seed_ = formulas::random_word(formulas::word(place), ops::nonce());
    } else {
      // Nodes with equal seeds draw alike, but a node that is lowered again, for another iteration, must not.
      const uint64_t seed = hash_combine(0, std::bit_cast<uint64_t>(seed_of(call)));
      seed_ = formulas::word(call.scope().is_in_loop() ? hash_combine(seed, place) : seed);
    }
  }

  Expr uniform(Reader& at, const Expr& position) const { return formulas::uniform(seed(at), position); }
  Expr normal(Reader& at, const Expr& position) const { return formulas::normal(seed(at), position); }

 private:
  Expr seed(Reader& at) const { return trip_ != nullptr ? formulas::random_word(seed_, at(trip_, {})) : seed_; }

  static double seed_of(const Call& call) {
    return call.node().op == "Dropout" ? static_cast<double>(call.integer("seed")) : call.real("seed");
  }

  Value* trip_;
  Expr seed_;
};

Value* uniform_tensor(const Call& call, const Shape& shape) {
  const Stream stream(call);
  return ops::indexed(call.graph(), shape,
                      [&](Reader& at, const Index& i) { return stream.uniform(at, flatten(i, shape)); });
}

template <bool kNormal>
Results lower_random(const Call& call) {
  const Value* like = call.input("input");
  require(like != nullptr || call.has("shape"), "it lacks its attribute 'shape'");
  const Shape shape = like != nullptr ? like->shape() : call.sizes("shape");
  const DType dtype = call.dtype("dtype", like != nullptr ? like->dtype() : DType::Float32);
  require(is_float(dtype), "it draws floating-point numbers, not {}", to_string(dtype));
  const Stream stream(call);
  return {ops::indexed(call.graph(), shape, [&](Reader& at, const Index& i) {
    const Expr position = flatten(i, shape);
    if (kNormal) return cast(dtype, stream.normal(at, position) * call.real("scale") + call.real("mean"));
    return cast(dtype, stream.uniform(at, position) * (call.real("high") - call.real("low")) + call.real("low"));
  })};
}

Results lower_bernoulli(const Call& call) {
  Value* input = call.floats("input");
  const DType dtype = call.dtype("dtype", input->dtype());
  const auto draw = [&](const Expr& u, const Expr& p) { return cast(dtype, less(u, cast(DType::Float32, p))); };
  return {ops::map(call.graph(), draw, uniform_tensor(call, input->shape()), input)};
}

Results lower_multinomial(const Call& call) {
  Value* logits = converted(call.graph(), call.floats_of_rank("input", 2), DType::Float32);
  Value* draws = uniform_tensor(call, {logits->shape()[0], call.integer("sample_size")});
  return {drawn_classes(call.graph(), logits, draws, call.dtype("dtype"))};
}

Results keep_all(const Call& call, DType mask_type) {
  Value* data = call.input("data");
  if (!call.wants_output(1)) return {data};
  return {data, ops::generate(call.graph(), data->shape(), Expr::integer(mask_type, 1))};
}

Results lower_dropout_with_numeric_mask(const Call& call) { return keep_all(call, call.input("data")->dtype()); }

Results lower_dropout(const Call& call) {
  Graph& graph = call.graph();
  Value* training = call.scalar("training_mode");
  if (training == nullptr || ops::known_elements(*training) == std::vector{Expr::boolean(false)})
    return keep_all(call, DType::Bool);
  Value* given = call.scalar("ratio") != nullptr ? call.scalar("ratio") : scalar_of(graph, 0.5);
  Value* ratio = ops::map(
      graph, [](const Expr& on, const Expr& r) { return select(on, cast(DType::Float32, r), 0); }, training, given);
  Value* data = call.floats("data");
  Value* mask = ops::map(graph, less_equal, ratio, uniform_tensor(call, data->shape()));
  const auto drop = [](const Expr& x, const Expr& kept, const Expr& r) {
    return cast(x.dtype(), select(kept, widened(x) / cast(working_type(x.dtype()), 1 - r), 0));
  };
  return {ops::map(graph, drop, data, mask, ratio), mask};
}

}  // namespace

std::vector<Operator> random_operators() {
  return {
      {"Bernoulli", 15, "input", "dtype seed", lower_bernoulli},
      {"Dropout", 7, "data", "ratio", lower_dropout_with_numeric_mask},
      {"Dropout", 10, "data", "ratio", lower_dropout},
      {"Dropout", 12, "data ratio? training_mode?", "seed", lower_dropout},
      {"Multinomial", 7, "input", "dtype=6 sample_size=1 seed", lower_multinomial},
      {"RandomNormal", 1, "", "dtype mean=0 scale=1 seed shape", lower_random<true>},
      {"RandomNormalLike", 1, "input", "dtype mean=0 scale=1 seed", lower_random<true>},
      {"RandomUniform", 1, "", "dtype high=1 low=0 seed shape", lower_random<false>},
      {"RandomUniformLike", 1, "input", "dtype high=1 low=0 seed", lower_random<false>},
  };
}

}  // namespace eaves::onnx
