// A convolution of bytes or bfloat16s, as a product of patches and packed filters.
#include "backends/cpu/operations/partition.h"
#include "backends/cpu/operations/sink.h"
#include "backends/cpu/operations/word_patches.h"

namespace eaves::cpu {
namespace {

class WordDirect final : public Operation {
 public:
  WordDirect(const Step& step, const Kernels& kernels)
      : fields_(step.parameters.get<Shape>("convolution")),
        dtype_(step.inputs[0].dtype),
        fill_(fill_of(step)),
        dot_(is_byte(dtype_) ? kernels.dots->bytes : kernels.dots->bfloats),
        sink_(step, kernels) {}

  void run(const Call& call) override {
    const Geometry g = geometry_at(fields_, call.sizes);
    const auto patches_of = [&](int64_t group) {
      return WordPatches(g, dtype_, call.inputs[0], fill_, group, call.kernels);
    };
    const int64_t panel = call.kernels.dots->panel;
    const int64_t columns = g.out_channels / g.groups;
    const int64_t depth = patches_of(0).depth();
    const auto copies = patches_of(0).needs_copies() ? Partition::Copies::A : Partition::Copies::Neither;
    const Partition partition(g.groups, g.images * g.y.out * g.x.out, columns, depth, copies, panel, call.kernels);
    const auto* const filters = reinterpret_cast<const Word*>(call.inputs[1]);
    const auto* const starts = reinterpret_cast<const Word*>(call.inputs[2]);
    sink_.bind(call);

    const auto multiply = [&](int64_t group, const std::byte* const* a, Share pixels, Share own) {
      const int64_t packed = group * round_up(columns, panel) + own.first;
      sink_.write({pixels.first, pixels.count, group * columns + own.first, own.count}, [&](const Target& stage) {
        dot_.multiply({.a = a,
                       .b = filters + packed * depth,
                       .rows = pixels.count,
                       .columns = own.count,
                       .depth = depth,
                       .start = starts + packed,
                       .sums = reinterpret_cast<Word*>(stage.data),
                       .pitch = stage.pitch});
      });
    };
    run_tasks(partition.count() * g.groups, [&](int64_t task) {
      const int64_t group = task % g.groups;
      const Rectangle part = partition[task / g.groups];
      // Where the filters are at hand anyway, so few rows keep their sums in the first cache.
      constexpr int64_t kFewRows = 60;
      const int64_t most_rows = part.columns * depth <= kCachedFloats ? kFewRows : part.rows;
      for_each_part({part.first_row, part.rows}, most_rows, [&](Share pixels) {
        const std::byte* const* const a = patches_of(group).rows(pixels);
        const int64_t end = part.first_column + part.columns;
        for (int64_t first = part.first_column; first < end; first += kPipedColumns)
          multiply(group, a, pixels, {first, std::min(kPipedColumns, end - first)});
      });
    });
  }

 private:
  const Shape& fields_;
  DType dtype_;
  uint8_t fill_;
  Dot dot_;
  Sink sink_;
};

}  // namespace

std::unique_ptr<Operation> word_direct_operation(const Step& step, const Kernels& kernels) {
  return std::make_unique<WordDirect>(step, kernels);
}

}  // namespace eaves::cpu
