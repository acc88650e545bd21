#include "ops/matmul.h"
#include "ops/quantization.h"
#include "ops/window/sliding.h"

namespace eaves::ops {

bool is_eight_bit(const Node& node) { return node.has(Trait::Contraction) && node.attributes.find("wide") != nullptr; }

Value* eight_bit_conv(Graph& graph, Value* input, Value* weights, const Window& window, int64_t groups) {
  Attributes attributes = attributes_of(window);
  attributes.set("groups", groups);
  attributes.set("wide", int64_t{1});
  return graph.add_node(kConv, {input, weights}, std::move(attributes))->output();
}

Value* eight_bit_matmul(Graph& graph, Value* input, Value* weights, bool transpose_b) {
  const Attributes attributes{{"transpose_b", int64_t{transpose_b}}, {"wide", int64_t{1}}};
  return graph.add_node(kMatMul, {input, weights}, attributes)->output();
}

}  // namespace eaves::ops
