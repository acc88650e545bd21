// A batch of products of operands that lie in any way, as in attention. Each task packs its own part of B.
#include "backends/cpu/operations/operand.h"
#include "backends/cpu/operations/partition.h"
#include "backends/cpu/operations/sink.h"
#include "backends/cpu/scratch.h"
#include "base/math.h"

namespace eaves::cpu {
namespace {

class BatchedProduct final : public Operation {
 public:
  BatchedProduct(const Step& step, const Kernels& kernels)
      : step_(step),
        shape_(step.outputs[0].shape),
        depth_(step.inputs[0].shape.back()),
        strides_{&step.parameters.get<Shape>("a_strides"), &step.parameters.get<Shape>("b_strides")},
        sink_(step, kernels) {}

  void run(const Call& call) override {
    const int64_t rows = evaluate(shape_.end()[-2], call.sizes);
    const int64_t depth = evaluate(depth_, call.sizes);
    int64_t batches = 1;
    for (size_t axis = 0; axis + 2 < shape_.size(); ++axis) batches *= evaluate(shape_[axis], call.sizes);
    const Partition partition(batches, rows, evaluate(shape_.back(), call.sizes), depth, Partition::Copies::B,
                              call.kernels);
    sink_.bind(call);

    run_tasks(batches * partition.count(), [&](int64_t task) {
      thread_local Scratch a_scratch;
      thread_local Scratch b_scratch;
      const int64_t batch = task / partition.count();
      Rectangle part = partition[task % partition.count()];

      const Operand a = matrix(0, batch, call);
      const Operand b = matrix(1, batch, call);
      const Product product{
          .a = a.shifted(part.first_row * a.row_pitch).as_rows(a_scratch, part.rows, depth, call.kernels),
          .b = b.shifted(part.first_column * b.column_pitch).as_panels(b_scratch, depth, part.columns, call.kernels),
          .depth = depth};
      part.first_row += batch * rows;
      sink_.multiply(part, product);
    });
  }

 private:
  Operand matrix(size_t operand, int64_t batch, const Call& call) const {
    const Shape& strides = *strides_[operand];
    const Shape& own = step_.inputs[operand].shape;
    int64_t start = 0;
    for (size_t back = 3; back <= shape_.size(); ++back) {
      const int64_t size = evaluate(shape_.end()[-back], call.sizes);
      // An operand's size may turn out to be 1 only now.
      if (back <= own.size() && evaluate(own.end()[-back], call.sizes) > 1)
        start += batch % size * evaluate(strides.end()[-back], call.sizes);
      batch /= size;
    }
    return Operand{step_.inputs[operand].dtype, call.inputs[operand], evaluate(strides.end()[-2], call.sizes),
                   evaluate(strides.back(), call.sizes)}
        .shifted(start);
  }

  const Step& step_;
  const Shape& shape_;
  const Expr& depth_;
  std::array<const Shape*, 2> strides_;
  Sink sink_;
};

}  // namespace

std::unique_ptr<Operation> product_operation(const Step& step, const Kernels& kernels) {
  return std::make_unique<BatchedProduct>(step, kernels);
}

}  // namespace eaves::cpu
