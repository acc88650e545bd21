#include "formats/onnx/lowering/operator.h"

#include <algorithm>

namespace eaves::onnx {

std::span<const Operator> all_operators() {
  static const std::vector<Operator> operators = [] {
    std::vector<Operator> all;
    for (const auto family :
         {activation_operators,  arithmetic_operators,    attention_operators,    constant_operators,
          convolution_operators, einsum_operators,        fused_layer_operators,  gguf_operators,
          if_operators,          indexing_operators,      linear_operators,       linear_attention_operators,
          loop_operators,        loss_operators,          math_operators,         movement_operators,
          ngram_operators,       normalization_operators, ordering_operators,     packing_operators,
          plugin_operators,      pooling_operators,       quantization_operators, quantized_layer_operators,
          random_operators,      recurrent_operators,     reduction_operators,    reshaping_operators,
          resize_operators,      retired_operators,       rotary_operators,       sampling_operators,
          scan_operators,        sequence_operators,      signal_operators})
      std::ranges::move(family(), std::back_inserter(all));
    std::ranges::sort(all, {}, [](const Operator& entry) { return std::pair(entry.name, entry.since); });
    return all;
  }();
  return operators;
}

std::span<const Operator> versions_of(std::string_view name) {
  return std::ranges::equal_range(all_operators(), name, {}, &Operator::name);
}

}  // namespace eaves::onnx
