#include "backends/cuda/tactics/filters.h"

#include <algorithm>
#include <cstring>

#include "base/elements.h"
#include "base/parallel.h"
#include "base/small_floats.h"
#include "base/text.h"
#include "ops/matmul.h"

namespace eaves::cuda {
namespace {

Tensor as_floats(const Tensor& tensor) {
  if (tensor.dtype() == DType::Float32) return tensor.aligned();
  Tensor floats(DType::Float32, tensor.shape());
  read_floats(tensor, 0, {floats.mutable_data<float>(), static_cast<size_t>(floats.element_count())});
  return floats;
}

bool has_filters_in_columns(const Layer& layer) {
  return layer.node->is(ops::kMatMul) && !ops::transposes_b(*layer.node);
}

}  // namespace

Filters::Filters(const Layer& layer)
    : weights_(as_floats(layer.weights->constant.value())),
      outs_(layer.out_channels),
      taps_(layer.taps()),
      outs_in_group_(layer.out_channels / layer.groups),
      ins_in_group_(layer.in_channels / layer.groups),
      out_stride_(has_filters_in_columns(layer) ? 1 : ins_in_group_ * taps_),
      in_stride_(has_filters_in_columns(layer) ? outs_ : taps_) {
  if (layer.bias == nullptr) return;
  bias_.resize(outs_);
  read_floats(layer.bias->constant.value(), 0, bias_);
}

void Filters::weights(int64_t out, int64_t tap, int64_t first_in, std::span<float> into) const {
  std::ranges::fill(into, 0.0F);
  if (out >= outs_ || tap >= taps_) return;
  const int64_t group_start = out / outs_in_group_ * ins_in_group_ - first_in;
  const int64_t end = std::min<int64_t>(group_start + ins_in_group_, std::ssize(into));
  const float* filter = weights_.data<float>() + out * out_stride_ + tap;
  for (int64_t i = std::max<int64_t>(group_start, 0); i < end; ++i) into[i] = filter[(i - group_start) * in_stride_];
}

void store_operands(std::span<const float> values, Multiply multiply, std::byte* to) {
  const auto store_all = [&](auto convert) {
    for (const float value : values) {
      const auto operand = convert(value);
      std::memcpy(to, &operand, sizeof operand);
      to += sizeof operand;
    }
  };
  switch (multiply) {
    case Multiply::Exact: return store_all([](float value) { return value; });
    case Multiply::Tf32: return store_all([](float value) { return round_to_tf32(value); });
    case Multiply::Fp16: return store_all([](float value) { return float_to_half(value); });
    case Multiply::Bf16: return store_all([](float value) { return float_to_bfloat(value); });
    case Multiply::Int8: return store_all([](float value) { return static_cast<int8_t>(value); });
    case Multiply::Fp8: return store_all([](float value) { return encode_small_float(DType::Float8E4M3FN, value); });
  }
}

PackedConstant packed_from(std::span<const Layer> layers, std::string format, std::function<Tensor()> pack) {
  PackedConstant packed{.format = std::move(format), .pack = std::move(pack)};
  for (const Layer& layer : layers) {
    const std::vector<Value*>& operands = layer.node->inputs;
    packed.sources.insert(packed.sources.end(), operands.begin() + 1, operands.end());
    packed.format += text(", {} of {} groups in {}", operands.size() - 1, layer.groups,
                          has_filters_in_columns(layer) ? "columns" : "rows");
  }
  return packed;
}

void add_weights(KernelWriter& writer, const Layer& layer, DType dtype, std::string_view format,
                 std::function<Tensor(const Filters&)> pack) {
  writer.arguments().add(
      "weights", dtype,
      packed_from({&layer, 1}, std::string(format), [layer, pack = std::move(pack)] { return pack(Filters(layer)); }));
}

Tensor pack_by_filter(const Layer& layer, Multiply multiply, const Filters& filters) {
  const int64_t channels = layer.in_channels / layer.groups;
  const int64_t depth = layer.taps() * channels;
  Tensor packed(DType::UInt8, {layer.out_channels, depth, operand_bytes(multiply)});
  std::byte* const to = packed.mutable_data();
  parallel_for(layer.out_channels, [&](int64_t out) {
    std::vector<float> filter(depth);
    for (int64_t tap = 0; tap < layer.taps(); ++tap)
      filters.weights(out, tap, out / (layer.out_channels / layer.groups) * channels,
                      std::span(filter).subspan(tap * channels, channels));
    store_operands(filter, multiply, to + out * depth * operand_bytes(multiply));
  });
  return packed;
}

void store_weights_by_filter(KernelWriter& writer, const Layer& layer, Multiply multiply) {
  // An epilogue that reads the same constant wants it exact.
  if (std::ranges::any_of(layer.weights->users, [](const Node* user) { return !user->has(Trait::Contraction); }))
    return;
  const int64_t channels = layer.in_channels / layer.groups;
  const int64_t depth = layer.taps() * channels;
  Shape strides(layer.weights->rank());
  if (layer.node->is(ops::kMatMul)) {
    strides.end()[-2] = has_filters_in_columns(layer) ? 1 : depth;
    strides.end()[-1] = has_filters_in_columns(layer) ? depth : 1;
  } else {
    strides =
        layer.weights->rank() == 4 ? Shape{depth, 1, layer.x.filter * channels, channels} : Shape{depth, 1, channels};
  }
  const auto pack = [=] { return pack_by_filter(layer, multiply, Filters(layer)); };
  writer.arguments().repack(
      *layer.weights, operand_type(multiply), strides,
      {{layer.weights}, text("by {}, as {}", to_string(strides), static_cast<int>(multiply)), pack});
}

void add_bias(KernelWriter& writer, const Layer& layer, int64_t count) {
  PackedConstant packed{.format = text("{} biases", count), .pack = [bias = layer.bias, count] {
                          Tensor floats(DType::Float32, {count});
                          if (bias == nullptr) return floats;
                          const Tensor& given = bias->constant.value();
                          read_floats(given, 0,
                                      {floats.mutable_data<float>(), static_cast<size_t>(given.element_count())});
                          return floats;
                        }};
  if (layer.bias != nullptr) packed.sources = {layer.bias};
  writer.arguments().add("bias", DType::Float32, std::move(packed));
}

}  // namespace eaves::cuda
