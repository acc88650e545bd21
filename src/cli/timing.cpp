#include "cli/timing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/elements.h"
#include "cli/stopwatch.h"

namespace eaves::cli {
namespace {

constexpr double kWarmUpSeconds = 0.2;
constexpr double kLatencySeconds = 0.3;
constexpr double kRoundMicroseconds = 30'000;
constexpr size_t kRounds = 15;
constexpr double kAllRoundsSeconds = 1.5;

/// A request whose inputs and outputs stay on the device.
class ResidentRequest {
 public:
  ResidentRequest(const Engine& engine, Context& context, const NamedTensors& inputs) : context_(context) {
    std::vector<Dims> input_shapes;
    for (const TensorInfo& input : engine.inputs()) input_shapes.push_back(inputs.at(input.name).shape());
    const std::vector<Dims> output_shapes = context.output_shapes(input_shapes);
    for (const TensorInfo& input : engine.inputs()) {
      const Tensor& tensor = inputs.at(input.name);
      inputs_.push_back(allocate(engine, input.dtype, tensor.shape()));
      context.enqueue_copy(inputs_.back().data, tensor.data(), tensor.byte_size());
    }
    for (const TensorInfo& output : engine.outputs())
      outputs_.push_back(output.depends_on_data ? TensorView{.dtype = output.dtype}
                                                : allocate(engine, output.dtype, output_shapes[outputs_.size()]));
    context.wait();
  }

  /// Enqueues it `count` times, and then waits.
  void run(int64_t count) {
    for (int64_t i = 0; i < count; ++i) context_.enqueue(inputs_, outputs_);
    context_.wait();
  }

 private:
  TensorView allocate(const Engine& engine, DType dtype, const Dims& shape) {
    buffers_.push_back(engine.allocate(byte_size(dtype, element_count(shape))));
    return {.data = buffers_.back().data(), .dtype = dtype, .shape = shape};
  }

  Context& context_;
  std::vector<DeviceBuffer> buffers_;
  std::vector<TensorView> inputs_, outputs_;
};

Latencies summarise(std::vector<double> times) {
  std::ranges::sort(times);
  const auto count = static_cast<double>(times.size());
  const auto percentile = [&](double share) { return times[static_cast<size_t>(std::ceil(share * count)) - 1]; };
  return {.runs = std::ssize(times),
          .min = times.front(),
          .median = percentile(0.5),
          .p90 = percentile(0.9),
          .p99 = percentile(0.99),
          .max = times.back(),
          .mean = std::accumulate(times.begin(), times.end(), 0.0) / count};
}

template <class Action>
double microseconds_of(const Action& action) {
  const Stopwatch stopwatch;
  action();
  return stopwatch.seconds() * 1e6;
}

/// Runs the request at least once, and until the time is up.
template <class Request>
Latencies repeat_for(double seconds, const Request& request) {
  std::vector<double> times;
  for (const Stopwatch total; times.empty() || total.seconds() < seconds;) times.push_back(microseconds_of(request));
  return summarise(std::move(times));
}

/// The host runs ahead of the device, so a round's length is set by a count, which the round before it gives.
Latencies time_rounds(ResidentRequest& request, double estimate_us) {
  std::vector<double> means;
  for (const Stopwatch total; means.size() < kRounds && total.seconds() < kAllRoundsSeconds;) {
    const double count = std::ceil(kRoundMicroseconds / std::max(means.empty() ? estimate_us : means.back(), 0.1));
    means.push_back(microseconds_of([&] { request.run(static_cast<int64_t>(count)); }) / count);
  }
  return summarise(std::move(means));
}

}  // namespace

Timings time_engine(const Engine& engine, const NamedTensors& inputs) {
  Context context = engine.create_context();
  ResidentRequest request(engine, context, inputs);
  const auto on_device = [&] { request.run(1); };
  const auto with_transfers = [&] { context.run(inputs); };

  Timings timings;
  repeat_for(kWarmUpSeconds, on_device);
  timings.on_device = repeat_for(kLatencySeconds, on_device);
  const Latencies rounds = time_rounds(request, timings.on_device.median);
  timings.back_to_back_us = rounds.median;
  timings.rounds = rounds.runs;
  // The first such request allocates its staging buffers, which only a fast device would show.
  if (timings.on_device.runs > 1) with_transfers();
  timings.with_transfers = repeat_for(kLatencySeconds, with_transfers);
  return timings;
}

}  // namespace eaves::cli
