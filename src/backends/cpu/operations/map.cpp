#include <algorithm>

#include "backends/cpu/operations/operation.h"
#include "base/math.h"

namespace eaves::cpu {
namespace {

class Map final : public Operation {
 public:
  Map(const Step& step, const Kernels& kernels)
      : program_(compile(Formula::read(step.parameters), kernels)),
        rows_(product(std::span(program_.extents).first(program_.extents.size() - 1))),
        work_(step.parameters.get<Expr>("elements")) {}

  void run(const Call& call) override {
    // An element takes about as long to move as this many operations of a product.
    constexpr double kElementCost = 32;
    const int64_t rows = evaluate(rows_, call.sizes);
    const int64_t columns = evaluate(program_.extents.back(), call.sizes);
    const int64_t tasks = tasks_for(kElementCost * static_cast<double>(evaluate(work_, call.sizes)));
    // A few long rows may be interleaved in memory, so one thread had better write them all.
    const bool is_flat = !program_.whole_rows && rows < kMostLanes && columns >= tasks * kBlockElements;
    const int64_t row_parts = is_flat ? 1 : std::min(tasks, rows);
    const int64_t column_parts = program_.whole_rows ? 1 : std::min(tasks / row_parts, ceil_div(columns, kMostLanes));
    run_tasks(row_parts * column_parts, [&](int64_t task) {
      const Share down = Share::of(task / column_parts, row_parts, rows);
      const Share across = Share::of(task % column_parts, column_parts, columns, kMostLanes);
      cpu::run(program_, call, {down.first, down.count, across.first, across.count});
    });
  }

 private:
  Program program_;
  Expr rows_;
  Expr work_;
};

}  // namespace

std::unique_ptr<Operation> map_operation(const Step& step, const Kernels& kernels) {
  return std::make_unique<Map>(step, kernels);
}

}  // namespace eaves::cpu
