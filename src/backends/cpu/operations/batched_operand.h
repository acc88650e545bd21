#pragma once

#include "backends/cpu/operations/operand.h"
#include "backends/cpu/operations/operation.h"

namespace eaves::cpu {

/// An operand of a batch of products, as StepWriter::add_matrices describes it.
class BatchedOperand {
 public:
  BatchedOperand(const Step& step, const std::string& name)
      : slot_(step.parameters.get<int64_t>(name)),
        view_(step.inputs[slot_]),
        batches_(step.parameters.get<Shape>(name + "_batches")),
        strides_(step.parameters.get<Shape>(name + "_strides")) {}

  int64_t batches(const Call& call) const {
    int64_t count = 1;
    for (const Expr& size : batches_) count *= evaluate(size, call.sizes);
    return count;
  }

  Operand matrix(int64_t batch, const Call& call) const {
    int64_t start = 0;
    for (size_t back = 1; back <= batches_.size(); ++back) {
      const int64_t size = evaluate(batches_.end()[-back], call.sizes);
      // An operand's size may turn out to be 1 only now.
      if (back + 2 <= view_.shape.size() && evaluate(view_.shape.end()[-back - 2], call.sizes) > 1)
        start += batch % size * evaluate(strides_.end()[-back - 2], call.sizes);
      batch /= size;
    }
    return Operand{view_.dtype, call.inputs[slot_], evaluate(strides_.end()[-2], call.sizes),
                   evaluate(strides_.back(), call.sizes)}
        .shifted(start);
  }

 private:
  int64_t slot_;
  const View& view_;
  const Shape& batches_;
  const Shape& strides_;
};

}  // namespace eaves::cpu
