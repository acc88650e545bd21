// A convolution of any rank or kind, on patches that each task copies out. Weights that are not constant are packed at
// the start of each run.
#include <algorithm>

#include "backends/cpu/operations/any_filters.h"
#include "backends/cpu/operations/any_patches.h"
#include "backends/cpu/operations/partition.h"
#include "backends/cpu/operations/sink.h"

namespace eaves::cpu {
namespace {

class AnyConvolution final : public Operation {
 public:
  AnyConvolution(const Step& step, const Kernels& kernels)
      : shape_of_weights_(step.parameters.get<Shape>("weights")),
        variable_weights_(step.parameters.get<int64_t>("is_packed") != 0 ? nullptr : &step.inputs[1]),
        filters_{.groups = step.parameters.get<int64_t>("groups"),
                 .is_transposed = step.parameters.get<int64_t>("is_transposed") != 0},
        patches_(step),
        sink_(step, kernels) {}

  void run(const Call& call) override {
    evaluate_into(filters_.shape, shape_of_weights_, call.sizes);
    patches_.bind(call);
    sink_.bind(call);
    const float* const weights = variable_weights_ != nullptr ? packed_weights(call) : call.floats(1);
    if (filters_.is_depthwise(call.kernels))
      slide(weights, call.kernels);
    else
      multiply(weights, call.kernels);
  }

 private:
  const float* packed_weights(const Call& call) {
    float* const packed = weight_scratch_.reserve(filters_.packed_floats(call.kernels));
    filters_.pack_to(packed, variable_weights_->dtype, call.inputs[1],
                     evaluate_into(weight_strides_, variable_weights_->strides, call.sizes), call.kernels);
    return packed;
  }

  /// Valid until this thread asks again.
  Matrix rows_of(Share pixels, Share channels, int64_t pitch) const {
    thread_local Scratch scratch;
    float* const rows = scratch.reserve(pixels.count * pitch);
    patches_.copy(pixels, channels, rows, pitch);
    return {rows, pitch};
  }

  void multiply(const float* weights, const Kernels& kernels) const {
    const int64_t groups = filters_.groups;
    const int64_t channels = filters_.channels();
    const int64_t columns = filters_.columns();
    const int64_t depth = filters_.depth();
    const Partition partition(groups, patches_.pixels(), columns, depth, Partition::Copies::A, kernels.panel, kernels);
    run_tasks(partition.count() * groups, [&](int64_t task) {
      const int64_t group = task % groups;
      const Rectangle part = partition[task / groups];
      const float* const panels = weights + (group * round_up(columns, kernels.panel) + part.first_column) * depth;
      sink_.multiply({part.first_row, part.rows, group * columns + part.first_column, part.columns},
                     {.a = rows_of({part.first_row, part.rows}, {group * channels, channels}, staggered(depth)),
                      .b = {panels, depth * kernels.panel},
                      .depth = depth});
    });
  }

  /// Rows that follow one another are a line of pixels, over which a window of all taps moves by its own length.
  void slide(const float* weights, const Kernels& kernels) const {
    constexpr double kTapCost = 12;
    const int64_t channels = filters_.groups;
    const int64_t taps = filters_.taps();
    const int64_t pixels = patches_.pixels();
    const int64_t tasks = std::min(tasks_for(kTapCost * static_cast<double>(pixels * taps * channels)), pixels);
    const auto compute = [&](Share some) {
      const FlushDenormals flushing;
      const float* const line = rows_of(some, {0, channels}, taps * channels).data;
      sink_.write({some.first, some.count, 0, channels}, [&](const Target& target) {
        kernels.depthwise({.in = &line,
                           .lines = 1,
                           .width = some.count * taps,
                           .pixel_pitch = channels,
                           .filter = taps,
                           .stride = taps,
                           .dilation = 1,
                           .first_x = 0,
                           .pixels = some.count,
                           .channels = channels,
                           .out = target,
                           .weights = {weights, channels}});
      });
    };
    run_tasks(tasks, [&](int64_t task) {
      for_each_part(Share::of(task, tasks, pixels), kCachedFloats / (taps * channels), compute);
    });
  }

  const Shape& shape_of_weights_;
  const View* variable_weights_;  ///< Null if they were packed by the builder.
  AnyFilters filters_;
  AnyPatches patches_;
  Sink sink_;
  Dims weight_strides_;
  Scratch weight_scratch_;
};

}  // namespace

std::unique_ptr<Operation> any_convolution_operation(const Step& step, const Kernels& kernels) {
  return std::make_unique<AnyConvolution>(step, kernels);
}

}  // namespace eaves::cpu
