#include "backends/cuda/tactics/workload.h"

#include <algorithm>
#include <numeric>

#include "base/elements.h"
#include "ops/quantization.h"
#include "ops/window.h"

namespace eaves::cuda {

Workload Workload::of(const Match& match, const Site& site) {
  const auto bytes_of = [&](const Value* value) {
    return optimal(product(value->shape()) * element_bytes(*value, site), site);
  };
  Workload work;
  for (const Value* output : match.outputs) {
    work.written_bytes += bytes_of(output);
    work.results += optimal(product(output->shape()), site);
  }
  for (const Value* input : match.inputs)
    if (!input->constant) work.read_bytes += bytes_of(input);
  for (const Node* node : match.nodes)
    if (!node->has(Trait::Reduction)) work.instructions += node->has(Trait::Elementwise) ? 2 : 4;
  // Requantising is one node, but converts twice and scales.
  for (const Value* output : match.outputs)
    if (ops::is_code(output->dtype()) && output->producer->has(Trait::Elementwise)) work.instructions += 1;
  const auto slides = [](const Node* node) { return node->is(ops::kPool) || node->is(ops::kConv); };
  if (std::ranges::any_of(match.nodes, slides)) work.window_instructions = 50;
  return work;
}

double optimal(const Expr& size, const Site& site) { return static_cast<double>(evaluate(size, site.optimal_sizes)); }

int64_t lanes_within(const Expr& size, int64_t most) { return std::gcd(known_divisor(size), most); }

int64_t element_bytes(const Value& value, const Site& site) {
  return byte_size(value.constant ? value.dtype() : site.view(&value).dtype, 1);
}

}  // namespace eaves::cuda
