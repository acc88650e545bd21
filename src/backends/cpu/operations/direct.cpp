// A convolution as a product of patches and packed filters. Each task copies out only the patches that it needs.
#include "backends/cpu/operations/partition.h"
#include "backends/cpu/operations/patches.h"
#include "backends/cpu/operations/sink.h"
#include "base/math.h"

namespace eaves::cpu {
namespace {

class Direct final : public Operation {
 public:
  Direct(const Step& step, const Kernels& kernels)
      : fields_(step.parameters.get<Shape>("convolution")), dtype_(step.inputs[0].dtype), sink_(step, kernels) {}

  void run(const Call& call) override {
    const Geometry g = geometry_at(fields_, call.sizes);
    const auto patches_of = [&](int64_t group) { return Patches(g, dtype_, call.inputs[0], group, call.kernels); };
    const int64_t columns = g.out_channels / g.groups;
    const int64_t depth = patches_of(0).depth();
    const auto copies = patches_of(0).needs_copies() ? Partition::Copies::A : Partition::Copies::Neither;
    const Partition partition(g.groups, g.images * g.y.out * g.x.out, columns, depth, copies, call.kernels.panel,
                              call.kernels);
    sink_.bind(call);

    run_tasks(partition.count() * g.groups, [&](int64_t task) {
      const int64_t group = task % g.groups;
      const Rectangle part = partition[task / g.groups];
      const Matrix filters{call.floats(1) + (group * round_up(columns, call.kernels.panel) + part.first_column) * depth,
                           depth * call.kernels.panel};
      const Patches patches = patches_of(group);
      const bool keeps_filters = part.columns * depth <= kCachedFloats;
      patches.for_each_run({part.first_row, part.rows}, [&](Share run, Matrix rows) {
        sink_.multiply({run.first, run.count, group * columns + part.first_column, part.columns},
                       {.a = rows,
                        .b = filters,
                        .depth = depth,
                        .next = keeps_filters ? patches.upcoming({run.end(), run.count}) : Upcoming()});
      });
    });
  }

 private:
  const Shape& fields_;
  DType dtype_;
  Sink sink_;
};

}  // namespace

std::unique_ptr<Operation> direct_operation(const Step& step, const Kernels& kernels) {
  return std::make_unique<Direct>(step, kernels);
}

}  // namespace eaves::cpu
