#include "cli/timing.h"

#include <algorithm>
#include <cmath>
#include <future>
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

using Times = std::vector<double>;

/// One stream's requests. They share one buffer for each input and output, which stays on the device.
class Client {
 public:
  Client(const Engine& engine, const Traffic& traffic)
      : context_(engine.create_context()), stream_(engine.create_stream()) {
    for (const std::vector<Dims>& shapes : traffic.shapes) {
      Request& request = requests_.emplace_back();
      for (const TensorInfo& input : engine.inputs()) {
        const Dims& shape = shapes[request.inputs.size()];
        request.inputs.push_back({.dtype = input.dtype, .shape = shape});
        request.on_host.emplace(input.name, Tensor::borrow(input.dtype, shape, traffic.inputs.at(input.name).data()));
      }
      const std::vector<Dims> output_shapes = context_.output_shapes(shapes);
      for (const TensorInfo& output : engine.outputs())
        request.outputs.push_back(
            {.dtype = output.dtype, .shape = output.depends_on_data ? Dims() : output_shapes[request.outputs.size()]});
    }

    for (size_t i = 0; i < engine.inputs().size(); ++i) {
      const DeviceBuffer buffer = allocate(engine, &Request::inputs, i);
      context_.enqueue_copy(buffer.data(), traffic.inputs.at(engine.inputs()[i].name).data(), buffer.size(),
                            stream_.handle());
    }
    for (size_t i = 0; i < engine.outputs().size(); ++i)
      if (!engine.outputs()[i].depends_on_data) allocate(engine, &Request::outputs, i);
    context_.wait();
  }

  void run_on_device(size_t request) {
    enqueue(requests_[request]);
    context_.wait();
  }

  void run_with_transfers(size_t request) { context_.run(requests_[request].on_host); }

  /// Enqueues all requests this many times, and then waits.
  void run_passes(int64_t passes) {
    for (int64_t pass = 0; pass < passes; ++pass)
      for (const Request& request : requests_) enqueue(request);
    context_.wait();
  }

 private:
  struct Request {
    std::vector<TensorView> inputs, outputs;
    NamedTensors on_host;
  };

  void enqueue(const Request& request) { context_.enqueue(request.inputs, request.outputs, stream_.handle()); }

  DeviceBuffer allocate(const Engine& engine, std::vector<TensorView> Request::* side, size_t port) {
    int64_t bytes = 0;
    for (const Request& request : requests_) {
      const TensorView& view = (request.*side)[port];
      bytes = std::max(bytes, byte_size(view.dtype, element_count(view.shape)));
    }
    buffers_.push_back(engine.allocate(bytes));
    for (Request& request : requests_) (request.*side)[port].data = buffers_.back().data();
    return buffers_.back();
  }

  Context context_;
  DeviceStream stream_;
  std::vector<DeviceBuffer> buffers_;
  std::vector<Request> requests_;
};

template <class Action>
double microseconds_of(const Action& action) {
  const Stopwatch stopwatch;
  action();
  return stopwatch.seconds() * 1e6;
}

Latencies summarise(Times times, size_t streams) {
  std::ranges::sort(times);
  const auto count = static_cast<double>(times.size());
  const auto percentile = [&](double share) { return times[static_cast<size_t>(std::ceil(share * count)) - 1]; };
  return {.runs = std::ssize(times),
          .min = times.front(),
          .median = percentile(0.5),
          .p90 = percentile(0.9),
          .p99 = percentile(0.99),
          .max = times.back(),
          .requests_per_s = 1e6 * count * static_cast<double>(streams) / std::reduce(times.begin(), times.end())};
}

/// Has all clients do the same at the same time.
class Crowd {
 public:
  Crowd(const Engine& engine, const Traffic& traffic) : pass_(traffic.shapes.size()) {
    for (int stream = 0; stream < traffic.streams; ++stream) clients_.emplace_back(engine, traffic);
  }

  /// Makes the first `count` requests one at a time, at least once, and until the time is up.
  Latencies repeat_for(double seconds, void (Client::*run)(size_t), size_t count) {
    std::vector<Times> each(clients_.size());
    side_by_side([&](size_t client) {
      for (const Stopwatch total; each[client].empty() || total.seconds() < seconds;)
        for (size_t request = 0; request < count; ++request)
          each[client].push_back(microseconds_of([&] { (clients_[client].*run)(request); }));
    });
    Times all;
    for (const Times& times : each) all.insert(all.end(), times.begin(), times.end());
    return summarise(std::move(all), clients_.size());
  }

  /// Microseconds a request.
  double time_passes(int64_t passes) {
    const double total =
        microseconds_of([&] { side_by_side([&](size_t client) { clients_[client].run_passes(passes); }); });
    return total / (static_cast<double>(passes) * requests_in_a_pass());
  }

  /// The host runs ahead of the device, so a round's length is set by a count, which the round before it gives.
  Latencies time_rounds(double estimate_us) {
    Times means;
    for (const Stopwatch total; means.size() < kRounds && total.seconds() < kAllRoundsSeconds;) {
      const double pass_us = std::max(means.empty() ? estimate_us : means.back(), 0.1) * requests_in_a_pass();
      means.push_back(time_passes(static_cast<int64_t>(std::ceil(kRoundMicroseconds / pass_us))));
    }
    return summarise(std::move(means), 1);
  }

 private:
  double requests_in_a_pass() const { return static_cast<double>(pass_ * clients_.size()); }

  void side_by_side(const std::function<void(size_t)>& work) {
    std::vector<std::future<void>> others;
    for (size_t client = 1; client < clients_.size(); ++client)
      others.push_back(std::async(std::launch::async, work, client));
    work(0);
    for (std::future<void>& other : others) other.get();
  }

  size_t pass_;
  std::vector<Client> clients_;
};

}  // namespace

Timings time_engine(const Engine& engine, const Traffic& traffic) {
  Crowd crowd(engine, traffic);
  const size_t pass = traffic.shapes.size();
  Timings timings;
  crowd.repeat_for(kWarmUpSeconds, &Client::run_on_device, 1);
  if (pass > 1) timings.first_pass_us = crowd.time_passes(1);
  timings.on_device = crowd.repeat_for(kLatencySeconds, &Client::run_on_device, pass);
  const Latencies rounds = crowd.time_rounds(1e6 / timings.on_device.requests_per_s);
  timings.back_to_back_us = rounds.median;
  timings.rounds = rounds.runs;
  // The first such request allocates its staging buffers, which only a fast device would show.
  if (timings.on_device.runs > traffic.streams) crowd.repeat_for(0, &Client::run_with_transfers, 1);
  timings.with_transfers = crowd.repeat_for(kLatencySeconds, &Client::run_with_transfers, pass);
  return timings;
}

}  // namespace eaves::cli
