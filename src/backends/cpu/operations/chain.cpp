// A convolution, a window and a 1x1 convolution, of which the first or the last may be missing. The wide tensors
// between them never exist. A task takes a band of output lines, and goes down it once for each slice of the window's
// channels: the head fills a ring with the few lines under the window, and the tail adds what the slice gives to its
// sums.
//
// Neighbouring bands both compute the lines between them. For small images it is cheaper to halve the channels among
// two tasks, and to add their sums afterwards.
#include <algorithm>

#include "backends/cpu/operations/patches.h"
#include "backends/cpu/operations/sink.h"
#include "backends/cpu/operations/slider.h"
#include "backends/cpu/scratch.h"

namespace eaves::cpu {
namespace {

/// A slice's weights, its ring and its window's results should stay in the second cache.
constexpr int64_t kSliceChannels = 192;
constexpr int64_t kWorkingFloats = 2 * kCachedFloats;

/// The bias and clamp of a layer within the chain.
class Link {
 public:
  Link(const Attributes& parameters, const std::string& layer)
      : bias_(parameters.get<int64_t>(layer + "_bias")),
        low_(static_cast<float>(parameters.get<double>(layer + "_low"))),
        high_(static_cast<float>(parameters.get<double>(layer + "_high"))) {}

  Target into(float* pixels, Share channels, const Call& call) const {
    return {.data = pixels,
            .pitch = staggered(channels.count),
            .bias = bias_ >= 0 ? call.floats(bias_) + channels.first : nullptr,
            .low = low_,
            .high = high_};
  }

 private:
  int64_t bias_;
  float low_, high_;
};

class Chain final : public Operation {
 public:
  Chain(const Step& step, const Kernels& kernels)
      : slider_(step, kernels), halves_(step.parameters.get<int64_t>("halves")), sink_(step, kernels) {
    const Attributes& parameters = step.parameters;
    if (parameters.find("convolution") != nullptr)
      head_ = {&parameters.get<Shape>("convolution"), Link(parameters, "convolution")};
    if (parameters.find("tail_weights") != nullptr)
      tail_ = {parameters.get<int64_t>("tail_weights"), step.outputs[0].shape[1].value(), Link(parameters, "window")};
  }

  void run(const Call& call) override {
    const Geometry& g = slider_.bind(call);
    sink_.bind(call);
    const Run run{call, g, head_ ? geometry_at(*head_->fields, call.sizes) : Geometry{}};
    const int64_t lines = g.images * g.y.out;
    const int64_t pixels = lines * g.x.out;
    const int64_t widths = (head_ ? run.head.in_channels : 0) + (tail_ ? tail_->channels : 0);
    const double products = 2.0 * static_cast<double>(std::max(pixels, 2 * kTileRows) * g.in_channels * widths);
    const int64_t threads = std::min(thread_count(), tasks_for(slider_.operations() + products));
    const int64_t bands = std::min(ceil_div(threads, halves_), lines);
    thread_local Scratch shared;
    float* const halves = tail_ && halves_ > 1 ? shared.reserve(2 * pixels * sums_pitch()) : nullptr;

    run_tasks(bands * halves_, [&](int64_t task) {
      const int64_t half = task % halves_;
      const Share channels = Share::of(half, halves_, g.in_channels, call.kernels.panel);
      for_each_line(Share::of(task / halves_, bands, lines), g.y.out, [&](int64_t image, Share band) {
        const int64_t first_row = half * pixels + (image * g.y.out + band.first) * g.x.out;
        run_band(run, {image, band, channels, halves != nullptr ? halves + first_row * sums_pitch() : nullptr});
      });
    });
    if (halves != nullptr) add_halves(halves, pixels, call);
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

  struct Run {
    const Call& call;
    const Geometry& window;
    Geometry head;
  };

  struct Band {
    int64_t image;
    Share lines, channels;
    float* sums;  ///< Where the tail leaves them, if they are only a half's.
  };

  int64_t sums_pitch() const { return round_up(tail_->channels, kMostLanes); }

  void run_band(const Run& run, const Band& band) const {
    const FlushDenormals flushing;
    // Another slice would copy the patches again.
    const bool is_sliced = !head_ || !patches_of(run).needs_copies();
    const int64_t most = is_sliced ? kSliceChannels : run.window.in_channels + run.call.kernels.panel;
    thread_local Scratch own_sums;
    float* sums = band.sums;
    if (sums == nullptr && tail_ && is_sliced)
      sums = own_sums.reserve(band.lines.count * run.window.x.out * sums_pitch());
    for_each_part(band.channels, most, [&](Share slice) { run_slice(run, band, slice, sums); }, run.call.kernels.panel);
  }

  void run_slice(const Run& run, const Band& band, Share slice, float* sums) const {
    const Geometry& g = run.window;
    const int64_t pitch = staggered(slice.count);
    const int64_t reach = (g.y.filter - 1) * g.y.dilation + 1;
    const int64_t line_floats = std::max<int64_t>(((head_ ? g.x.in * g.y.stride : 0) + g.x.out) * slice.count, 1);
    const int64_t most_lines = std::clamp<int64_t>(kWorkingFloats / line_floats, 1, band.lines.count);
    const int64_t period = (most_lines - 1) * g.y.stride + reach;

    thread_local Scratch scratch;
    const int64_t slid_floats = most_lines * g.x.out * pitch;
    float* const slid = scratch.reserve(slid_floats + (head_ ? period * g.x.in * pitch : 0));
    float* const ring = slid + slid_floats;
    const Slider::Lines input = head_ ? Slider::Lines{ring, period, g.x.in * pitch, pitch, true}
                                      : slider_.image_of(run.call.floats(0) + slice.first, band.image);

    int64_t next = 0;  // The first line that the ring has not had.
    for_each_part(band.lines, most_lines, [&](Share lines) {
      if (head_) {
        const int64_t first = std::max(next, lines.first * g.y.stride - g.y.pad);
        next = std::min((lines.end() - 1) * g.y.stride - g.y.pad + reach, g.y.in);
        for_each_line({first, next - first}, period, [&](int64_t turn, Share part) {
          const Share pixels{(band.image * g.y.in + turn * period + part.first) * g.x.in, part.count * g.x.in};
          convolve(run, pixels, slice, ring + part.first * input.pitch);
        });
      }

      const Slider::Block block{lines, {0, g.x.out}, slice};
      const Share rows{(band.image * g.y.out + lines.first) * g.x.out, lines.count * g.x.out};
      if (!tail_)
        return sink_.write({rows.first, rows.count, slice.first, slice.count},
                           [&](const Target& target) { slider_.compute(input, block, target, g.x.out); });
      slider_.compute(input, block, tail_->link.into(slid, slice, run.call), g.x.out);
      const bool is_last = lines.end() == band.lines.end();
      Upcoming upcoming = first_tail_panel(run, {is_last ? slice.end() : slice.first, slice.count});
      if (head_ && is_last) upcoming = {head_filters(run, slice.end()).data, head_filters(run, 0).pitch};
      if (head_ && !is_last)
        upcoming = patches_of(run).upcoming({(band.image * g.y.in + next) * g.x.in, lines.count * g.y.stride * g.x.in});
      const int64_t sums_row = (lines.first - band.lines.first) * g.x.out;
      project(run, band, rows, slice, {slid, pitch}, sums != nullptr ? sums + sums_row * sums_pitch() : nullptr,
              upcoming);
    });
  }

  static Patches patches_of(const Run& run) {
    return {run.head, DType::Float32, run.call.inputs[0], 0, run.call.kernels};
  }

  static Matrix head_filters(const Run& run, int64_t channel) {
    const int64_t depth = run.head.y.filter * run.head.x.filter * run.head.in_channels;
    return {run.call.floats(1) + channel * depth, depth * run.call.kernels.panel};
  }

  Matrix tail_filters(const Run& run, int64_t channel) const {
    const int64_t panel = run.call.kernels.panel;
    return {run.call.floats(tail_->weights) + channel * panel, run.window.in_channels * panel};
  }

  Upcoming first_tail_panel(const Run& run, Share slice) const {
    return {tail_filters(run, slice.first).data, slice.count * run.call.kernels.panel};
  }

  void convolve(const Run& run, Share pixels, Share slice, float* to) const {
    // Copied patches must stay in the cache too.
    constexpr int64_t kMostCopiedRows = 24 * kTileRows;
    const Patches patches = patches_of(run);
    const Target target = head_->link.into(to, slice, run.call);
    const auto multiply = [&](Share some, Matrix rows) {
      run.call.kernels.multiply({.a = rows,
                                 .b = head_filters(run, slice.first),
                                 .rows = some.count,
                                 .columns = slice.count,
                                 .depth = patches.depth(),
                                 .out = part_of(target, some.first - pixels.first, 0),
                                 .next = tail_ ? first_tail_panel(run, slice) : Upcoming()});
    };
    if (!patches.copies_whole_patches()) return patches.for_each_run(pixels, multiply);
    for_each_part(pixels, kMostCopiedRows, [&](Share part) { patches.for_each_run(part, multiply); }, kTileRows);
  }

  void project(const Run& run, const Band& band, Share rows, Share slice, Matrix slid, float* sums,
               Upcoming next) const {
    const Product product{.a = slid,
                          .b = tail_filters(run, slice.first),
                          .rows = rows.count,
                          .columns = tail_->channels,
                          .depth = slice.count,
                          .out = {sums, sums_pitch()},
                          .start = {slice.first > band.channels.first ? sums : nullptr, sums_pitch()},
                          .next = next};
    if (band.sums != nullptr || slice.end() < band.channels.end()) return run.call.kernels.multiply(product);
    sink_.multiply({rows.first, rows.count, 0, tail_->channels}, product);
  }

  void add_halves(const float* halves, int64_t pixels, const Call& call) const {
    const int64_t tasks = std::min(thread_count(), pixels);
    run_tasks(tasks, [&](int64_t task) {
      const FlushDenormals flushing;
      const Share rows = Share::of(task, tasks, pixels);
      const auto half = [&](int64_t i) {
        return Matrix{halves + (i * pixels + rows.first) * sums_pitch(), sums_pitch()};
      };
      sink_.write({rows.first, rows.count, 0, tail_->channels}, [&](const Target& target) {
        call.kernels.add_into(target, half(0), half(1), rows.count, tail_->channels);
      });
    });
  }

  std::optional<Head> head_;
  Slider slider_;
  std::optional<Tail> tail_;
  int64_t halves_;  ///< 1 or 2. It decides the order of the tail's sums, so the threads at hand do not.
  Sink sink_;
};

}  // namespace

std::unique_ptr<Operation> chain_operation(const Step& step, const Kernels& kernels) {
  return std::make_unique<Chain>(step, kernels);
}

}  // namespace eaves::cpu
