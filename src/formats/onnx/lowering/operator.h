// The tables of operators.
#pragma once

#include "formats/common/idioms.h"

namespace eaves::onnx {

using namespace formats;

class Call;

/// A node's outputs. Optional ones that eaves does not compute are null, or left off the end.
using Results = std::vector<Value*>;
using Lowering = std::function<Results(const Call&)>;

/// The newest version of the standard domain that the tables describe.
inline constexpr int64_t kNewestOpset = 29;

/// The remark of an operator that has no kernel for a GPU.
inline constexpr std::string_view kOnHost = "On the host.";

/// An operator, from opset `since` of its domain until its next entry.
struct Operator {
  std::string_view name;  ///< Outside the standard domain, such as "com.microsoft.Gelu".
  int since;
  /// Their names, separated by spaces. "B?" is optional, a last "inputs*" takes all the rest, and only one that ends in
  /// "[]" may be a sequence or an empty optional.
  std::string_view inputs;
  /// All that a node may have, separated by spaces, each with its default if it has one: "axis=-1 pads".
  std::string_view attributes;
  Lowering lower;
  std::string_view remark;  ///< For docs/operators.md: its limits, or kOnHost.
};

// One family to a file in operators/.
std::vector<Operator> activation_operators();
std::vector<Operator> arithmetic_operators();
std::vector<Operator> attention_operators();
std::vector<Operator> constant_operators();
std::vector<Operator> convolution_operators();
std::vector<Operator> einsum_operators();
std::vector<Operator> fused_layer_operators();
std::vector<Operator> gguf_operators();
std::vector<Operator> if_operators();
std::vector<Operator> indexing_operators();
std::vector<Operator> linear_operators();
std::vector<Operator> linear_attention_operators();
std::vector<Operator> loop_operators();
std::vector<Operator> loss_operators();
std::vector<Operator> math_operators();
std::vector<Operator> movement_operators();
std::vector<Operator> ngram_operators();
std::vector<Operator> normalization_operators();
std::vector<Operator> ordering_operators();
std::vector<Operator> packing_operators();
std::vector<Operator> plugin_operators();
std::vector<Operator> pooling_operators();
std::vector<Operator> quantization_operators();
std::vector<Operator> quantized_layer_operators();
std::vector<Operator> random_operators();
std::vector<Operator> recurrent_operators();
std::vector<Operator> reduction_operators();
std::vector<Operator> reshaping_operators();
std::vector<Operator> resize_operators();
std::vector<Operator> retired_operators();
std::vector<Operator> rotary_operators();
std::vector<Operator> sampling_operators();
std::vector<Operator> scan_operators();
std::vector<Operator> sequence_operators();
std::vector<Operator> signal_operators();

/// All entries, ordered by name and then by version.
std::span<const Operator> all_operators();

/// The entries for one operator, oldest first. Empty if eaves lacks it.
std::span<const Operator> versions_of(std::string_view name);

}  // namespace eaves::onnx
