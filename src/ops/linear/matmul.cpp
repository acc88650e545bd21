#include "ops/matmul.h"

#include "base/elements.h"
#include "base/parallel.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/host/float_loop.h"
#include "ops/host/product.h"
#include "ops/linear/contraction.h"

namespace eaves::ops {
namespace {

template <class T>
std::vector<T> batch_part(const std::vector<T>& entries) {
  return {entries.begin(), entries.end() - 2};
}

const Expr& depth_of(const Node& node) { return node.inputs[0]->shape().back(); }
const Expr& depth_of_b(const Node& node) { return node.inputs[1]->shape().end()[transposes_b(node) ? -1 : -2]; }
const Expr& columns_of(const Node& node) { return node.inputs[1]->shape().end()[transposes_b(node) ? -2 : -1]; }

std::vector<TensorType> infer(const Node& node) {
  const DType dtype = contraction_dtype(node);
  const Shape& a = node.inputs[0]->shape();
  const Shape& b = node.inputs[1]->shape();
  if (a.size() < 2 || b.size() < 2 || !possibly(agree(depth_of(node), depth_of_b(node))))
    fail(ErrorKind::BadInput, "matrices of shapes {} and {}{} cannot be multiplied", to_string(a), to_string(b),
         transposes_b(node) ? " transposed" : "");
  if (!possibly(bias_fits(node, columns_of(node))))
    fail(ErrorKind::BadInput, "a bias of shape {} does not fit a product of {} columns",
         to_string(node.inputs[2]->shape()), to_string(columns_of(node)));
  Shape shape = broadcast_shapes(batch_part(a), batch_part(b));
  shape.insert(shape.end(), {a.end()[-2], columns_of(node)});
  return {{dtype, shape}};
}

Expr assumption(const Node& node) {
  const Shape batch = batch_part(node.output()->shape());
  return agree(depth_of(node), depth_of_b(node)) & bias_fits(node, columns_of(node)) &
         broadcasts_to(batch_part(node.inputs[0]->shape()), batch) &
         broadcasts_to(batch_part(node.inputs[1]->shape()), batch);
}

Expr element(const Node& node, const Index& index, Operands& operands) {
  const auto entry = [&](size_t operand, const Expr& row, const Expr& column) {
    Index at = broadcast_index(batch_part(index), batch_part(node.inputs[operand]->shape()),
                               batch_part(node.output()->shape()));
    at.insert(at.end(), {row, column});
    return factor(node, operands, operand, at);
  };
  const Expr& row = index.end()[-2];
  const Expr& column = index.back();
  const Expr sum = operands.reduce(Op::Add, {depth_of(node)}, [&](const Index& k) {
    const Expr a = entry(0, row, k[0]);
    return a * (transposes_b(node) ? entry(1, column, k[0]) : entry(1, k[0], column));
  });
  return finish_sum(node, operands, sum, column);
}

/// The matrix of `operand` that matrix number `batch` of a result of `shape` reads.
const float* matrix_for(const Tensor& operand, int64_t batch, const Dims& shape) {
  const Dims& own = operand.shape();
  int64_t offset = 0;
  int64_t stride = own.end()[-1] * own.end()[-2];
  for (int64_t back = 3; back <= std::ssize(own); ++back) {
    offset += batch % own.end()[-back] * stride;
    stride *= own.end()[-back];
    batch /= shape.end()[-back];
  }
  return operand.data<float>() + offset;
}

void multiply_floats(const Node& node, std::span<const Tensor> inputs, const Bindings& /*sizes*/, Tensor& result) {
  const Dims& shape = result.shape();
  const Tiling tiling{.rows = shape.end()[-2], .columns = shape.back()};
  const int64_t depth = inputs[0].shape().back();
  const bool transposed = transposes_b(node);
  const SumWriter out(result);
  parallel_for(element_count(batch_part(shape)) * tiling.count(), [&](int64_t task) {
    const int64_t batch = task / tiling.count();
    const Tile tile = tiling.tile(task % tiling.count());
    const float* b = matrix_for(inputs[1], batch, shape);
    const auto store = [&](int64_t row, const double* sums) {
      const int64_t to = (batch * tiling.rows + row) * tiling.columns;
      for (int64_t column = tile.columns.first; column < tile.columns.end(); ++column)
        out.write(to + column, *sums++ + bias_at(inputs, column));
    };
    multiply(tile, depth, matrix_rows(matrix_for(inputs[0], batch, shape), depth, 1),
             transposed ? matrix_rows(b, 1, depth) : matrix_rows(b, tiling.columns, 1), store);
  });
}

Expr flops(const Node& node) { return product(node.output()->shape()) * depth_of(node) * 2; }

}  // namespace

const Primitive kMatMul{.name = "matmul",
                        .traits = Trait::Reduction | Trait::Contraction,
                        .infer = infer,
                        .assumption = assumption,
                        .element = element,
                        .evaluate = with_float_loop<multiply_floats>,
                        .flops = flops};

Value* matmul(Graph& graph, Value* a, Value* b, Value* bias, bool transpose_b) {
  return graph.add_node(kMatMul, contraction_operands(a, b, bias), {{"transpose_b", int64_t{transpose_b}}})->output();
}

bool transposes_b(const Node& matmul) { return matmul.attributes.get<int64_t>("transpose_b") != 0; }

}  // namespace eaves::ops
