// A batch of products of operands that lie in any way. Each task packs its own part of B.
#include "backends/cpu/operations/batched_operand.h"
#include "backends/cpu/operations/partition.h"
#include "backends/cpu/operations/sink.h"
#include "backends/cpu/scratch.h"

namespace eaves::cpu {
namespace {

class BatchedProduct final : public Operation {
 public:
  BatchedProduct(const Step& step, const Kernels& kernels)
      : a_(step, "a"),
        b_(step, "b"),
        shape_(step.outputs[0].shape),
        depth_(step.inputs[0].shape.back()),
        sink_(step, kernels) {}

  void run(const Call& call) override {
    const int64_t rows = evaluate(shape_.end()[-2], call.sizes);
    const int64_t depth = evaluate(depth_, call.sizes);
    const int64_t batches = a_.batches(call);
    const Partition partition(batches, rows, evaluate(shape_.back(), call.sizes), depth, Partition::Copies::B,
                              call.kernels.panel, call.kernels);
    sink_.bind(call);

    run_tasks(batches * partition.count(), [&](int64_t task) {
      thread_local Scratch a_scratch;
      thread_local Scratch b_scratch;
      const int64_t batch = task / partition.count();
      Rectangle part = partition[task % partition.count()];

      const Operand a = a_.matrix(batch, call);
      const Operand b = b_.matrix(batch, call);
      const Product product{
          .a = a.shifted(part.first_row * a.row_pitch).as_rows(a_scratch, part.rows, depth, call.kernels),
          .b = b.shifted(part.first_column * b.column_pitch).as_panels(b_scratch, depth, part.columns, call.kernels),
          .depth = depth};
      part.first_row += batch * rows;
      sink_.multiply(part, product);
    });
  }

 private:
  BatchedOperand a_, b_;
  const Shape& shape_;
  const Expr& depth_;
  Sink sink_;
};

}  // namespace

std::unique_ptr<Operation> product_operation(const Step& step, const Kernels& kernels) {
  return std::make_unique<BatchedProduct>(step, kernels);
}

}  // namespace eaves::cpu
