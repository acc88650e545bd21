#include <algorithm>

#include "backends/cpu/operations/sink.h"
#include "backends/cpu/operations/slider.h"
#include "base/math.h"

namespace eaves::cpu {
namespace {

class Window final : public Operation {
 public:
  Window(const Step& step, const Kernels& kernels) : slider_(step, kernels), sink_(step, kernels) {}

  void run(const Call& call) override {
    const Geometry& g = slider_.bind(call);
    sink_.bind(call);
    const int64_t lines = g.images * g.y.out;
    const int64_t tasks = tasks_for(slider_.operations());
    const int64_t line_parts = std::min(tasks, lines);
    const int64_t pixel_parts = std::min(tasks / line_parts, ceil_div(g.x.out, kDepthwisePixels));

    run_tasks(line_parts * pixel_parts, [&](int64_t task) {
      const Share own = Share::of(task / pixel_parts, line_parts, lines);
      const Share pixels = Share::of(task % pixel_parts, pixel_parts, g.x.out, kDepthwisePixels);
      for_each_line(own, g.y.out, [&](int64_t image, Share band) {
        for_each_part(band, kDepthwiseLines, [&](Share some) {
          const Rectangle part{(image * g.y.out + some.first) * g.x.out + pixels.first, pixels.count, 0, g.in_channels};
          sink_.write(part, some.count, g.x.out, [&](const Target& target, int64_t line_rows) {
            slider_.compute(slider_.image_of(call.floats(0), image), {some, pixels, {0, g.in_channels}}, target,
                            line_rows);
          });
        });
      });
    });
  }

 private:
  Slider slider_;
  Sink sink_;
};

}  // namespace

std::unique_ptr<Operation> window_operation(const Step& step, const Kernels& kernels) {
  return std::make_unique<Window>(step, kernels);
}

}  // namespace eaves::cpu
