// Attention, a few queries at a time. Their scores become weights where they lie, and never leave the cache.
#include "backends/cpu/operations/batched_operand.h"
#include "backends/cpu/operations/sink.h"

namespace eaves::cpu {
namespace {

class Attention final : public Operation {
 public:
  Attention(const Step& step, const Kernels& kernels)
      : queries_(step, "queries"),
        keys_(step, "keys"),
        values_(step, "values"),
        shape_(step.outputs[0].shape),
        depth_(step.parameters.get<int64_t>("depth")),
        weighing_(compile(Formula::read(step.parameters, "weights_"), kernels)),
        sink_(step, kernels) {}

  void run(const Call& call) override {
    // Each part of a batch packs all its keys and values, which takes as long as about this many queries.
    constexpr int64_t kFewestRows = 4 * kTileRows;
    const Sizes sizes{evaluate(shape_.end()[-2], call.sizes), evaluate(weighing_.extents.back(), call.sizes),
                      evaluate(shape_.back(), call.sizes)};
    const int64_t batches = queries_.batches(call);
    const double products = static_cast<double>(batches * std::max(sizes.rows, kFewestRows)) *
                            static_cast<double>(sizes.columns * (depth_ + sizes.width));
    const int64_t tasks = tasks_for(2 * products);
    const int64_t parts = std::min(ceil_div(tasks, batches), ceil_div(sizes.rows, kFewestRows));
    const ThreadLimit limit(static_cast<int>(std::min(tasks, thread_count())));
    sink_.bind(call);
    run_tasks(batches * parts, [&](int64_t task) {
      attend(task / parts, Share::of(task % parts, parts, sizes.rows, kTileRows), sizes, call);
    });
  }

 private:
  struct Sizes {
    int64_t rows, columns, width;
  };

  void attend(int64_t batch, Share rows, const Sizes& sizes, const Call& call) const {
    thread_local Scratch query_scratch;
    thread_local Scratch key_scratch;
    thread_local Scratch value_scratch;
    thread_local Scratch score_scratch;
    const FlushDenormals flushing;
    const Operand queries = queries_.matrix(batch, call);
    const Matrix keys = keys_.matrix(batch, call).as_panels(key_scratch, depth_, sizes.columns, call.kernels);
    const Matrix values =
        values_.matrix(batch, call).as_panels(value_scratch, sizes.columns, sizes.width, call.kernels);
    const int64_t pitch = staggered(sizes.columns);
    const int64_t most_rows = std::clamp(kCachedFloats / 4 / pitch, 2 * kTileRows, 8 * kTileRows);
    float* const scores = score_scratch.reserve(most_rows * pitch);

    const auto attend_to = [&](Share some) {
      const int64_t first_row = batch * sizes.rows + some.first;
      call.kernels.multiply(
          {.a =
               queries.shifted(some.first * queries.row_pitch).as_rows(query_scratch, some.count, depth_, call.kernels),
           .b = keys,
           .rows = some.count,
           .columns = sizes.columns,
           .depth = depth_,
           .out = {scores, pitch}});
      if (sizes.columns > 0) run_in_place(weighing_, call, {first_row, some.count, 0, sizes.columns}, scores, pitch);
      sink_.multiply({first_row, some.count, 0, sizes.width},
                     {.a = {scores, pitch}, .b = values, .depth = sizes.columns});
    };
    for_each_part(rows, most_rows, attend_to, kTileRows);
  }

  BatchedOperand queries_, keys_, values_;
  const Shape& shape_;
  int64_t depth_;
  Program weighing_;  ///< From scores to weights: the scale, the mask and the softmax.
  Sink sink_;
};

}  // namespace

std::unique_ptr<Operation> attention_operation(const Step& step, const Kernels& kernels) {
  return std::make_unique<Attention>(step, kernels);
}

}  // namespace eaves::cpu
