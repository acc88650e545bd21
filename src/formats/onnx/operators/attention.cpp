// Softmax attention in its several spellings.
#include "formats/onnx/operators/attention.h"

#include <cmath>

#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "formats/onnx/lowering/scope.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace eaves::onnx {
namespace {

/// A product of each head of `a` with the head of `b` that its group shares.
Value* grouped_product(Graph& graph, Value* a, Value* b, bool transpose_b) {
  const Shape& shape = a->shape();
  const Expr group = exact_quotient(shape[1], b->shape()[1], "number of query heads");
  Value* rows = reshaped(graph, a, {shape[0], b->shape()[1], group * shape[2], shape[3]});
  Value* result = ops::matmul(graph, rows, b, nullptr, transpose_b);
  return reshaped(graph, result, with_axis(shape, 3, result->shape()[3]));
}

/// The queries are scaled before the product, which could overflow in float16.
Value* scores_of(const Call& call, Value* queries, Value* keys) {
  const Expr scale = call.has("scale") && call.real("scale") != 0
                         ? Expr(call.real("scale"))
                         : 1 / unary(Op::Sqrt, cast(DType::Float64, queries->shape()[3]));
  const auto scaled = [&](const Expr& q) { return cast(q.dtype(), widened(q) * cast(working_type(q.dtype()), scale)); };
  return grouped_product(call.graph(), ops::map(call.graph(), scaled, queries), keys, /*transpose_b=*/true);
}

Value* soft_capped(const Call& call, Value* scores) {
  const double cap = call.real("softcap");
  const auto soft_cap = [&](const Expr& x) { return cast(x.dtype(), unary(Op::Tanh, widened(x) / cap) * cap); };
  return cap != 0 ? ops::map(call.graph(), soft_cap, scores) : scores;
}

Value* after_past(Graph& graph, Value* past, Value* present) {
  return past != nullptr ? ops::concat(graph, {past, present}, 2) : present;
}

/// Checks a bias against the scores, and gives it their type. True in a Bool mask lets a key take part.
Value* as_bias(Graph& graph, Value* mask, const Value& scores, double masked) {
  require(broadcasts_to(mask->shape(), scores.shape()), "its mask {} does not broadcast to its scores {}",
          to_string(mask->shape()), to_string(scores.shape()));
  if (mask->dtype() != DType::Bool) return converted(graph, mask, scores.dtype());
  return ops::map(graph, [&](const Expr& on) { return select(on, 0, Expr::real(scores.dtype(), masked)); }, mask);
}

// The standard's Attention

/// "attn_mask", which leaves out the keys beyond its end.
Value* given_bias(const Call& call, const Value& scores) {
  Graph& graph = call.graph();
  Value* mask = call.input("attn_mask");
  if (mask == nullptr) return nullptr;
  const Expr missing = mask->rank() > 0 ? scores.shape()[3] - mask->shape().back() : 0;
  if (missing != 0 && mask->shape().back() != 1) {
    const Shape none(mask->rank());
    mask = ops::pad(graph, mask, none, with_axis(none, mask->rank() - 1, missing), ops::PadMode::Constant,
                    scalar_of(graph, identity_of(Op::Max, mask->dtype())));
  }
  return as_bias(graph, mask, scores, -HUGE_VAL);
}

/// What causality, the window and the number of valid keys rule out. Null if there is none of these.
Value* positional_bias(const Call& call, const Value& scores) {
  const Shape& shape = scores.shape();
  Value* lengths = call.shaped("nonpad_kv_seqlen", {shape[0]});
  const auto bound = [&](std::string_view name) {
    return call.has(name) ? std::min(call.integer(name), kMaxSize) : -1;
  };
  const int64_t left = bound("left_window_size");
  const int64_t right = call.flag("is_causal") ? 0 : bound("right_window_size");
  if (lengths == nullptr && left < 0 && right < 0) return nullptr;

  const Shape varying = {lengths != nullptr ? shape[0] : 1, 1, shape[2], shape[3]};
  Value* allowed = ops::indexed(call.graph(), varying, [&](Reader& at, const Index& i) {
    const Expr valid = lengths != nullptr ? cast(DType::Int64, at(lengths, {i[0]})) : shape[3];
    const Expr earlier =
        call.has("past_key") ? call.input("past_key")->shape()[2] : (lengths != nullptr ? valid - shape[2] : 0);
    const Expr ahead = i[3] - (i[2] + earlier);
    return less(i[3], valid) & (Expr::boolean(left < 0) | less_equal(-left, ahead)) &
           (Expr::boolean(right < 0) | less_equal(ahead, right));
  });
  return as_bias(call.graph(), allowed, scores, -HUGE_VAL);
}

/// A query that may attend to no key gets zeros, not NaN.
Value* without_empty_rows(Graph& graph, Value* weights, Value* bias) {
  if (bias == nullptr) return weights;
  Value* best = bias->rank() > 0 ? ops::reduce(graph, bias, ops::Reduction::Max, {bias->rank() - 1}) : bias;
  return ops::map(graph, [](const Expr& w, const Expr& b) { return select(equal(b, -HUGE_VAL), 0, w); }, weights, best);
}

Results lower_attention(const Call& call) {
  Graph& graph = call.graph();
  Value* queries = split_heads(call, call.floats("Q"), "q_num_heads");
  Value* keys = after_past(graph, call.input("past_key"), split_heads(call, call.input("K"), "kv_num_heads"));
  Value* values = after_past(graph, call.input("past_value"), split_heads(call, call.input("V"), "kv_num_heads"));

  Value* scores = scores_of(call, queries, keys);
  Value* capped = soft_capped(call, scores);
  Value* bias = sum(graph, given_bias(call, *scores), positional_bias(call, *scores));
  Value* biased = sum(graph, capped, bias);
  Value* weights = ops::softmax(graph, converted(graph, biased, call.dtype("softmax_precision", scores->dtype())), 3);
  weights = without_empty_rows(graph, converted(graph, weights, scores->dtype()), bias);

  Value* output = converted(graph, grouped_product(graph, converted(graph, weights, values->dtype()), values, false),
                            queries->dtype());
  const Results stages = {scores, capped, biased, weights};
  const int64_t stage = call.integer("qk_matmul_output_mode");
  require(stage >= 0 && stage < std::ssize(stages), "its 'qk_matmul_output_mode' must be from 0 to 3, not {}", stage);
  return {call.input("Q")->rank() == 3 ? merge_heads(graph, output) : output, keys, values, stages[stage]};
}

// ONNX Runtime's fusions

/// Whether each key takes part. "mask" holds each sequence's end, its ends and then its starts, or a flag for each key.
Value* unpadded_keys(const Call& call, const Shape& scores) {
  Graph& graph = call.graph();
  Value* mask = call.indices("mask");
  const Expr& batch = scores[0];
  if (mask->rank() == 2 || mask->rank() == 3) {
    const Shape shape = {mask->shape()[0], 1, mask->rank() == 3 ? mask->shape()[1] : 1, mask->shape().back()};
    return ops::map(graph, [](const Expr& flag) { return less(0, flag); }, reshaped(graph, mask, shape));
  }
  const bool has_starts = mask->shape() == Shape{2 * batch};
  if (!has_starts && !may_equal(mask->shape(), {batch}))
    fail(ErrorKind::Unsupported, "it has a mask of shape {}", to_string(mask->shape()));
  if (!has_starts) mask = call.shaped("mask", {batch});
  return ops::indexed(graph, {batch, 1, 1, scores[3]}, [&](Reader& at, const Index& i) {
    const Expr start = has_starts ? cast(DType::Int64, at(mask, {batch + i[0]})) : 0;
    return less_equal(start, i[3]) & less(i[3], cast(DType::Int64, at(mask, {i[0]})));
  });
}

Value* attend_as_fused(const Call& call, Value* queries, Value* keys, Value* values) {
  Graph& graph = call.graph();
  Value* scores = scores_of(call, queries, keys);
  const Shape shape = scores->shape();
  if (call.has("attention_bias"))
    scores = sum(graph, scores, as_bias(graph, call.floats("attention_bias"), *scores, 0));
  if (call.has("mask"))
    scores = sum(graph, scores, as_bias(graph, unpadded_keys(call, shape), *scores, call.real("mask_filter_value")));
  if (call.flag("unidirectional")) {
    const Expr ahead = Expr::argument(1, DType::Int64) - (Expr::argument(0, DType::Int64) + shape[3] - shape[2]);
    scores = sum(graph, scores,
                 as_bias(graph, ops::generate(graph, part(shape, 2), less_equal(ahead, 0)), *scores, -HUGE_VAL));
  }
  return merge_heads(graph, grouped_product(graph, ops::softmax(graph, scores, 3), values, false));
}

Results lower_packed_attention(const Call& call) {
  return attend_to_projections(call, ops::matmul(call.graph(), call.floats_of_rank("input", 3),
                                                 call.floats_of_rank("weights", 2), call.input("bias")));
}

Results lower_multi_head_attention(const Call& call) {
  Graph& graph = call.graph();
  call.refuse_any({"past_sequence_length", "cache_indirection"});
  if (!call.has("key") || !call.has("value") || call.input("query")->rank() != 3)
    fail(ErrorKind::Unsupported, "it packs its queries, keys or values into one input");
  Expr start = 0;
  const auto heads_of = [&](std::string_view name) {
    Value* input = call.floats(name, 3);
    // Keys and values that come split into heads have their bias already.
    if (call.has("bias") && input->rank() == 3) {
      input = sum(graph, input, section(graph, call.floats_of_rank("bias", 1), 0, start, input->shape()[2]));
      start = start + input->shape()[2];
    }
    return split_heads(call, input, "num_heads");
  };
  Value* queries = heads_of("query");
  Value* keys = after_past(graph, call.input("past_key"), heads_of("key"));
  Value* values = after_past(graph, call.input("past_value"), heads_of("value"));
  return {attend_as_fused(call, queries, keys, values), keys, values};
}

// ONNX Runtime's GroupQueryAttention, whose caches hold a different number of tokens for each sequence

/// The queries, the keys and the values, split into heads. They may all come in "query".
Results grouped_inputs(const Call& call) {
  Value* query = call.floats_of_rank("query", 3);
  Results parts = {query, call.input("key"), call.input("value")};
  if (parts[1] == nullptr || parts[2] == nullptr) {
    const Expr heads = call.integer("num_heads");
    const Expr shared = call.integer("kv_num_heads");
    const Expr width = exact_quotient(query->shape()[2], heads + 2 * shared, "hidden size");
    parts = {section(call.graph(), query, 2, 0, heads * width),
             section(call.graph(), query, 2, heads * width, shared * width),
             section(call.graph(), query, 2, (heads + shared) * width, shared * width)};
  }
  return {split_heads(call, parts[0], "num_heads"), split_heads(call, parts[1], "kv_num_heads"),
          split_heads(call, parts[2], "kv_num_heads")};
}

/// Each sequence's first `earlier` tokens of `past`, then the `fresh` ones, then zeros.
Value* updated_cache(Graph& graph, Value* past, Value* fresh, Value* earlier, const Expr& total) {
  const Expr room = past != nullptr && past->rank() == 4 ? max(past->shape()[2], total) : total;
  return ops::indexed(graph, with_axis(fresh->shape(), 2, room), [&](Reader& at, const Index& i) {
    const Expr position = i[2] - at(earlier, {i[0]});
    const Expr own = at.padded(fresh, with_axis(i, 2, position));
    return past != nullptr ? select(less(position, 0), at(past, i, less(position, 0)), own) : own;
  });
}

Results lower_group_query_attention(const Call& call) {
  Graph& graph = call.graph();
  call.refuse_any(
      {"head_sink", "k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "qk_output", "kv_cache_bit_width"});
  if (call.has("smooth_softmax") && call.integer("smooth_softmax") > 0)
    fail(ErrorKind::Unsupported, "it uses 'smooth_softmax'");
  Results parts = grouped_inputs(call);
  const Shape shape = parts[0]->shape();
  const Expr total = call.size("total_sequence_length");
  Value* last = reshaped(graph, call.indices("seqlens_k"), {shape[0]});
  // A first prompt has no past, and may be padded at its end.
  Value* earlier = ops::map(
      graph, [&](const Expr& x) { return select(equal(total, shape[2]), 0, cast(DType::Int64, x) + 1 - shape[2]); },
      last);
  Value* positions =
      ops::indexed(graph, {shape[0], shape[2]}, [&](Reader& at, const Index& i) { return at(earlier, {i[0]}) + i[1]; });
  for (size_t i = 0; i < 2 && call.flag("do_rotary"); ++i) {
    require(call.has("cos_cache") && call.has("sin_cache"), "it lacks its input 'cos_cache' or 'sin_cache'");
    parts[i] = rotated(call, parts[i], call.has("position_ids") ? positions_of(call, shape) : positions,
                       call.flag("rotary_interleaved"));
  }
  Value* keys = updated_cache(graph, call.input("past_key"), parts[1], earlier, total);
  Value* values = updated_cache(graph, call.input("past_value"), parts[2], earlier, total);

  Value* scores = soft_capped(call, scores_of(call, parts[0], section(graph, keys, 2, 0, total)));
  if (call.has("attention_bias"))
    scores = sum(graph, scores, as_bias(graph, call.floats("attention_bias"), *scores, 0));
  const int64_t window = std::min(call.integer("local_window_size"), kMaxSize);
  Value* allowed = ops::indexed(graph, with_axis(scores->shape(), 1, 1), [&](Reader& at, const Index& i) {
    const Expr back = at(positions, {i[0], i[2]}) - i[3];
    return less_equal(0, back) & (Expr::boolean(window < 0) | less(back, window));
  });
  Value* weights = ops::softmax(graph, sum(graph, scores, as_bias(graph, allowed, *scores, -HUGE_VAL)), 3);
  return {merge_heads(graph, grouped_product(graph, weights, section(graph, values, 2, 0, total), false)), keys,
          values};
}

}  // namespace

Value* split_heads(const Call& call, Value* packed, std::string_view heads_name) {
  if (packed->rank() == 4) return packed;
  require(packed->rank() == 3, "its inputs must have 3 or 4 axes, but one is {}", to_string(packed->type));
  const Shape& shape = packed->shape();
  const int64_t heads = call.integer(heads_name);
  Value* split =
      reshaped(call.graph(), packed, {shape[0], shape[1], heads, exact_quotient(shape[2], heads, "hidden size")});
  return with_axis_moved(call.graph(), split, 2, 1);
}

Value* merge_heads(Graph& graph, Value* split) {
  const Shape& shape = split->shape();
  return reshaped(graph, with_axis_moved(graph, split, 2, 1), {shape[0], shape[2], shape[1] * shape[3]});
}

/// "past" and the second output hold keys, then values.
Results attend_to_projections(const Call& call, Value* all) {
  Graph& graph = call.graph();
  call.refuse_any({"do_rotary", "past_present_share_buffer", "past_sequence_length"});
  require(all->rank() == 3, "its input must have 3 axes");
  Shape widths = call.sizes("qkv_hidden_sizes");
  if (widths.empty()) widths.assign(3, exact_quotient(all->shape()[2], 3, "weights' width"));
  require(widths.size() == 3 && !differ(widths[0] + widths[1] + widths[2], all->shape()[2]),
          "its 'qkv_hidden_sizes' {} must be three sizes that add up to {}", to_string(widths),
          to_string(all->shape()[2]));

  Results parts;
  Expr start = 0;
  for (const Expr& width : widths) {
    Value* heads = split_heads(call, section(graph, all, 2, start, width), "num_heads");
    if (!parts.empty() && call.has("past"))
      heads = after_past(
          graph, ops::gather(graph, call.floats_of_rank("past", 5), scalar_of(graph, parts.size() - 1), 0), heads);
    parts.push_back(heads);
    start = start + width;
  }
  Value* output = attend_as_fused(call, parts[0], parts[1], parts[2]);
  if (!call.wants_output(1)) return {output};
  const Shape one = joined({{1}, parts[1]->shape()});
  return {output, ops::concat(graph, {reshaped(graph, parts[1], one), reshaped(graph, parts[2], one)}, 0)};
}

std::vector<Operator> attention_operators() {
  return {
      {"Attention", 23, "Q K V attn_mask? past_key? past_value? nonpad_kv_seqlen?",
       "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode=0 right_window_size scale softcap=0 "
       "softmax_precision",
       lower_attention},
      {"com.microsoft.Attention", 1, "input weights bias? mask? past? attention_bias? past_sequence_length?",
       "do_rotary mask_filter_value=-10000 num_heads past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim "
       "scale unidirectional",
       lower_packed_attention, "Without rotary embeddings, a shared buffer or a mask of four axes."},
      {"com.microsoft.GroupQueryAttention", 1,
       "query key? value? past_key? past_value? seqlens_k total_sequence_length cos_cache? sin_cache? position_ids? "
       "attention_bias? head_sink? k_scale? v_scale? q_norm_weight? k_norm_weight?",
       "do_rotary k_quant_type kv_cache_bit_width kv_num_heads local_window_size=-1 num_heads qk_norm_epsilon "
       "qk_output rotary_interleaved scale "
       "smooth_softmax softcap=0 v_quant_type",
       lower_group_query_attention, "Without sinks, norms or a quantised cache."},
      {"com.microsoft.MultiHeadAttention", 1,
       "query key? value? bias? mask? attention_bias? past_key? past_value? past_sequence_length? cache_indirection?",
       "mask_filter_value=-10000 num_heads scale unidirectional", lower_multi_head_attention,
       "Without packed inputs or a shared buffer."},
  };
}

}  // namespace eaves::onnx
