#include "ops/checks.h"
#include "ops/host/lines.h"
#include "ops/selection.h"

namespace eaves::ops {
namespace {

bool is_sorted(const Node& node) { return node.attributes.get<int64_t>("sorted") != 0; }

std::vector<TensorType> infer(const Node& node) {
  expect_operands(node, 1);
  is_sorted(node);  // Refuses a node without the flag.
  require(node.inputs[0]->rank() == 2, "only a matrix has rows to group, not {}", to_string(node.inputs[0]->type));
  const TensorType per_row{DType::Int64, {node.inputs[0]->shape()[0]}};
  return {per_row, per_row, per_row, {DType::Int64, {}}};
}

std::vector<Tensor> run(const Node& node, std::span<const Tensor> inputs, const Bindings& /*sizes*/) {
  const Tensor& matrix = inputs[0];
  const int64_t rows = matrix.shape()[0];
  const int64_t width = matrix.shape()[1];
  const auto precedes = [&](int64_t a, int64_t b) {
    for (int64_t column = 0; column < width; ++column) {
      const Scalar x = read_scalar(matrix, a * width + column);
      const Scalar y = read_scalar(matrix, b * width + column);
      if (sorts_below(matrix.dtype(), x, y)) return true;
      if (sorts_below(matrix.dtype(), y, x)) return false;
    }
    return false;
  };
  std::map<int64_t, int64_t, decltype(precedes)> numbers(precedes);  // By each group's first row.
  for (int64_t row = 0; row < rows; ++row) numbers.emplace(row, numbers.size());
  if (is_sorted(node))
    for (int64_t next = 0; auto& [first, number] : numbers) number = next++;

  Dims firsts(rows);
  Dims sizes(rows);
  Dims group_of_row(rows);
  for (int64_t row = 0; row < rows; ++row) {
    const auto [first, number] = *numbers.find(row);
    firsts[number] = first;
    ++sizes[number];
    group_of_row[row] = number;
  }
  const auto tensor = [&](const Dims& values) { return tensor_of_integers(DType::Int64, {rows}, values); };
  return {tensor(firsts), tensor(sizes), tensor(group_of_row),
          tensor_of_integers(DType::Int64, {}, Dims{std::ssize(numbers)})};
}

}  // namespace

const Primitive kGroupRows{.name = "group_rows", .infer = infer, .evaluate = run};

Groups group_rows(Graph& graph, Value* matrix, bool sorted) {
  const std::vector<Value*>& results = graph.add_node(kGroupRows, {matrix}, {{"sorted", int64_t{sorted}}})->outputs;
  return {results[0], results[1], results[2], results[3]};
}

}  // namespace eaves::ops
