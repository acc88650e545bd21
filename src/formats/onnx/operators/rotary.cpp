// Rotary embeddings.
#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "formats/onnx/lowering/scope.h"
#include "formats/onnx/operators/attention.h"
#include "ops/movement.h"

namespace eaves::onnx {
namespace {

/// An input with a row for each sequence. PyTorch exports one row that all share.
Value* for_each_sequence(const Call& call, std::string_view name, const Shape& shape) {
  const Value* given = call.input(name);
  if (given == nullptr || given->rank() == 0 || given->shape()[0] != 1 || shape[0] == 1)
    return call.shaped(name, shape);
  return ops::broadcast(call.graph(), call.shaped(name, with_axis(shape, 0, 1)), shape);
}

/// Turns pairs of features by angles that depend on the position. The pairs are neighbours, or half the width apart.
Results lower_rotary_embedding(const Call& call) {
  Graph& graph = call.graph();
  Value* input = split_heads(call, call.floats("X"), "num_heads");
  const Shape& shape = input->shape();
  const Expr width = call.flag("rotary_embedding_dim") ? call.integer("rotary_embedding_dim") : shape[3];
  const Expr half = exact_quotient(width, 2, "rotated width");
  Value* positions = for_each_sequence(call, "position_ids", {shape[0], shape[2]});
  const auto cache = [&](std::string_view name) {
    if (positions == nullptr) return for_each_sequence(call, name, {shape[0], shape[2], half});
    return call.shaped(name, {call.floats(name, 1)->shape()[0], half});
  };
  Value* cosines = cache("cos_cache");
  Value* sines = cache("sin_cache");
  const bool interleaved = call.flag("interleaved");

  Value* output = ops::indexed(graph, shape, [&](Reader& at, const Index& i) {
    const Expr turns = width == shape[3] ? Expr::boolean(true) : less(i[3], width);
    const Expr pair = interleaved ? floor_div(i[3], 2) : floor_mod(i[3], half);
    const Expr is_first = interleaved ? equal(floor_mod(i[3], 2), 0) : less(i[3], half);
    const Expr distance = interleaved ? 1 : half;
    const Index angle =
        positions != nullptr ? Index{cast(DType::Int64, at(positions, {i[0], i[2]})), pair} : Index{i[0], i[2], pair};
    const Expr partner = widened(at(input, with_axis(i, 3, select(is_first, i[3] + distance, i[3] - distance)), turns));
    const Expr turned = widened(at(input, i)) * widened(at(cosines, angle, turns)) +
                        select(is_first, -partner, partner) * widened(at(sines, angle, turns));
    return select(turns, cast(input->dtype(), turned), at(input, i));
  });
  return {call.input("X")->rank() == 3 ? merge_heads(graph, output) : output};
}

Results lower_fused_rotary_embedding(const Call& call) {
  Graph& graph = call.graph();
  call.refuse_any({"is_packed_batching"});
  Value* input = call.floats("input", 3);
  const Shape& shape = input->shape();
  Value* heads = input;
  if (input->rank() == 3) {
    const Expr width = call.flag("num_heads") ? exact_quotient(shape[2], call.integer("num_heads"), "hidden size")
                                              : 2 * call.floats_of_rank("cos_cache", 2)->shape()[1];
    heads = with_axis_moved(
        graph, reshaped(graph, input, {shape[0], shape[1], exact_quotient(shape[2], width, "hidden size"), width}), 2,
        1);
  }
  Value* output = rotated(call, heads, positions_of(call, heads->shape()), call.flag("interleaved"));
  return {input->rank() == 3 ? merge_heads(graph, output) : output};
}

}  // namespace

Value* rotated(const Call& call, Value* heads, Value* positions, bool interleaved) {
  Value* cosines = call.floats_of_rank("cos_cache", 2);
  const int64_t width = call.flag("rotary_embedding_dim")
                            ? call.integer("rotary_embedding_dim")
                            : 2 * call.scope().settle(cosines->shape()[1], "the rotated width");
  const auto cache = [&](Value* whole) { return section(call.graph(), whole, 1, 0, width / 2); };
  return call.apply("RotaryEmbedding", {heads, cache(cosines), cache(call.floats_of_rank("sin_cache", 2)), positions},
                    {{"interleaved", int64_t{interleaved}}, {"rotary_embedding_dim", width}})[0];
}

Value* positions_of(const Call& call, const Shape& heads) {
  Value* given = call.indices("position_ids");
  if (given->rank() == 2 && (product(given->shape()) != 1 || heads[2] == 1))
    return ops::broadcast(call.graph(), given, {heads[0], heads[2]});
  Value* first = call.scalar("position_ids");
  return ops::indexed(call.graph(), {heads[0], heads[2]},
                      [&](Reader& at, const Index& i) { return cast(DType::Int64, at(first, {})) + i[1]; });
}

std::vector<Operator> rotary_operators() {
  return {
      {"RotaryEmbedding", 23, "X cos_cache sin_cache position_ids?", "interleaved num_heads rotary_embedding_dim",
       lower_rotary_embedding},
      {"com.microsoft.RotaryEmbedding", 1, "input position_ids cos_cache sin_cache",
       "interleaved is_packed_batching num_heads rotary_embedding_dim scale", lower_fused_rotary_embedding},
  };
}

}  // namespace eaves::onnx
