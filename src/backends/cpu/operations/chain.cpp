// A convolution, a window and a 1x1 convolution, of which the first or the last may be missing. Each thread takes a
// band of output lines. The wide tensors between the layers never exist: only the few lines under the window do, in a
// ring.
#include <algorithm>

#include "backends/cpu/operations/patches.h"
#include "backends/cpu/operations/sink.h"
#include "backends/cpu/operations/slider.h"
#include "backends/cpu/scratch.h"

namespace eaves::cpu {
namespace {

/// The bias and clamp of a layer within the chain.
class Link {
 public:
  Link(const Attributes& parameters, const std::string& layer)
      : bias_(parameters.get<int64_t>(layer + "_bias")),
        low_(static_cast<float>(parameters.get<double>(layer + "_low"))),
        high_(static_cast<float>(parameters.get<double>(layer + "_high"))) {}

  Target into(float* line, int64_t channels, const Call& call) const {
    return {.data = line, .pitch = channels, .bias = call.floats(bias_), .low = low_, .high = high_};
  }

 private:
  int64_t bias_;
  float low_, high_;
};

class Chain final : public Operation {
 public:
  Chain(const Step& step, const Kernels& kernels) : slider_(step, kernels), sink_(step, kernels) {
    const Attributes& parameters = step.parameters;
    if (parameters.find("convolution") != nullptr)
      head_ = {&parameters.get<Shape>("convolution"), Link(parameters, "convolution")};
    if (parameters.find("tail_weights") != nullptr)
      tail_ = {parameters.get<int64_t>("tail_weights"), step.outputs[0].shape[1].value(), Link(parameters, "window")};
  }

  void run(const Call& call) override {
    const Geometry& g = slider_.bind(call);
    sink_.bind(call);
    const Geometry head = head_ ? geometry_at(*head_->fields, call.sizes) : Geometry{};
    // Neighbouring bands both compute the lines between them, so there are no more than the threads need.
    const int64_t lines = g.images * g.y.out;
    const int64_t bands = std::min(head_ ? thread_count() : tasks_for(slider_.operations()), lines);
    run_tasks(bands, [&](int64_t task) {
      const Share band = Share::of(task, bands, lines);
      for (int64_t line = band.first; line < band.end();) {
        const Share part{line % g.y.out, std::min(g.y.out - line % g.y.out, band.end() - line)};
        run_band(g, head, line / g.y.out, part, call);
        line += part.count;
      }
    });
  }

 private:
  struct Head {
    const Shape* fields;
    Link link;
  };

  struct Tail {
    int64_t weights;  ///< Among the step's inputs.
    int64_t channels;
    Link link;  ///< The window's.
  };

  void run_band(const Geometry& g, const Geometry& head, int64_t image, Share band, const Call& call) const {
    thread_local Scratch scratch;
    const int64_t reach = (g.y.filter - 1) * g.y.dilation + 1;
    const int64_t line_floats = round_up(g.x.out * g.in_channels, kMostLanes);
    float* const slid = scratch.reserve(line_floats + (head_ ? reach * g.y.pitch : 0));
    float* const ring = slid + line_floats;
    const Slider::Lines lines =
        head_ ? Slider::Lines{ring, reach} : Slider::Lines{call.floats(0) + image * g.image_pitch, g.y.in};

    int64_t next = 0;  // The first line that the ring has not had.
    for (int64_t y = band.first; y < band.end(); ++y) {
      const int64_t top = y * g.y.stride - g.y.pad;
      for (next = std::max(next, top); head_ && next < std::min(top + reach, g.y.in); ++next)
        convolve(head, image * g.y.in + next, ring + next % reach * g.y.pitch, call);

      const auto slide = [&](const Target& target) { slider_.compute(lines, y, {0, g.x.out}, target); };
      const Rectangle part{(image * g.y.out + y) * g.x.out, g.x.out, 0, tail_ ? tail_->channels : g.in_channels};
      if (tail_) {
        slide(tail_->link.into(slid, g.in_channels, call));
        sink_.multiply(part, slid, g.in_channels, call.floats(tail_->weights), g.in_channels);
      } else {
        sink_.write(part, slide);
      }
    }
  }

  void convolve(const Geometry& g, int64_t line, float* to, const Call& call) const {
    if (g.x.out == 0) return;
    const Patches patches(g, DType::Float32, call.inputs[0], call.kernels);
    const FlushDenormals flushing;
    call.kernels.multiply({patches.rows({line * g.x.out, g.x.out}), patches.pitch(), call.floats(1), g.x.out,
                           g.out_channels, patches.depth(), head_->link.into(to, g.out_channels, call)});
  }

  std::optional<Head> head_;
  Slider slider_;
  std::optional<Tail> tail_;
  Sink sink_;
};

}  // namespace

std::unique_ptr<Operation> chain_operation(const Step& step, const Kernels& kernels) {
  return std::make_unique<Chain>(step, kernels);
}

}  // namespace eaves::cpu
