#include <algorithm>

#include "backends/cpu/operations/sink.h"
#include "backends/cpu/operations/slider.h"
#include "backends/cpu/scratch.h"
#include "base/math.h"

namespace eaves::cpu {
namespace {

/// How many inputs, padding included, lie under a run of outputs.
int64_t span_of(const Geometry::Axis& axis, int64_t outputs) {
  return (outputs - 1) * axis.stride + (axis.filter - 1) * axis.dilation + 1;
}

Share inputs_under(const Geometry::Axis& axis, Share outputs) {
  const int64_t corner = outputs.first * axis.stride - axis.pad;
  const int64_t first = std::clamp<int64_t>(corner, 0, axis.in);
  return {first, std::clamp(corner + span_of(axis, outputs.count), first, axis.in) - first};
}

class Window final : public Operation {
 public:
  Window(const Step& step, const Kernels& kernels)
      : dtype_(step.inputs[0].dtype), slider_(step, kernels), sink_(step, kernels) {
    for (const auto& [name, kind] : {std::pair("shift", Stage::Kind::Add), {"scale", Stage::Kind::Multiply}})
      if (step.parameters.find(name) != nullptr)
        widening_.push_back({kind, static_cast<float>(step.parameters.get<double>(name))});
  }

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
        if (!is_byte(dtype_))
          return slide(g, image, {band, pixels, {0, g.in_channels}},
                       [&](Share) { return slider_.image_of(call.floats(0), image); });
        for (Share slice{0, 0}; slice.end() < g.in_channels;) {
          // Less than a vector is slow by itself.
          const int64_t left = g.in_channels - slice.end();
          slice = {slice.end(), left < kPipedColumns + kMostLanes ? left : kPipedColumns};
          slide_over_bytes(g, call, image, {band, pixels, slice});
        }
      });
    });
  }

 private:
  /// `input_for(lines)` gives what some of the block's lines read.
  template <class Input>
  void slide(const Geometry& g, int64_t image, const Slider::Block& block, const Input& input_for) const {
    for_each_part(block.lines, kDepthwiseLines, [&](Share some) {
      const Rectangle part{(image * g.y.out + some.first) * g.x.out + block.pixels.first, block.pixels.count,
                           block.channels.first, block.channels.count};
      sink_.write(part, some.count, g.x.out, [&](const Target& target, int64_t line_rows) {
        slider_.compute(input_for(some), {some, block.pixels, block.channels}, target, line_rows);
      });
    });
  }

  /// Each line becomes floats once, in a ring. Those hold a window's sum exactly.
  void slide_over_bytes(const Geometry& g, const Call& call, int64_t image, const Slider::Block& block) const {
    thread_local Scratch scratch;
    const int64_t pixel_pitch = round_up(block.channels.count, call.kernels.lanes);
    const int64_t pitch = staggered(g.x.in * pixel_pitch);
    const int64_t period = std::min(g.y.in, span_of(g.y, kDepthwiseLines));
    float* const ring = scratch.reserve(period * pitch);
    const Share columns = inputs_under(g.x, block.pixels);
    const int64_t start = image * g.image_pitch + columns.first * g.x.pitch + block.channels.first;
    int64_t y = 0;
    slide(g, image, block, [&](Share lines) {
      const Share wanted = inputs_under(g.y, lines);
      for (y = std::max(y, wanted.first); y < wanted.end(); ++y) {
        float* const line = ring + y % period * pitch + columns.first * pixel_pitch;
        call.kernels.pipe(
            {dtype_, widening_.data(), std::ssize(widening_), DType::Float32, 0, line, pixel_pitch},
            {{0, columns.count, 0, block.channels.count}, call.inputs[0] + start + y * g.y.pitch, g.x.pitch});
      }
      return Slider::Lines{ring, period, pitch, pixel_pitch, true};
    });
  }

  DType dtype_;
  std::vector<Stage> widening_;
  Slider slider_;
  Sink sink_;
};

}  // namespace

std::unique_ptr<Operation> window_operation(const Step& step, const Kernels& kernels) {
  return std::make_unique<Window>(step, kernels);
}

}  // namespace eaves::cpu
