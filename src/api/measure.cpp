#include "api/measure.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "api/runner.h"
#include "base/elements.h"

namespace eaves::api {
namespace {

constexpr double kWarmUpUs = 150'000;
constexpr double kRoundUs = 30'000;
constexpr int kRounds = 9;
constexpr int kTracesInRound = 7;
/// Slow requests get fewer rounds.
constexpr double kBudgetUs = 1.5e6;

template <class Action>
double microseconds_of(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// The buffers of a request that stays on the device.
struct Resident {
  Resident(PlanStore& store, Runner& runner, const NamedTensors& tensors) {
    const Graph& graph = store.network().graph;
    Device& device = *store.machine().first_device();
    const auto allocate = [&](DType dtype, const Dims& shape) {
      return TensorView{
          memory.emplace_back(device.allocate(std::max<int64_t>(byte_size(dtype, element_count(shape)), 1))).get(),
          dtype, shape};
    };
    std::vector<Dims> shapes;
    for (const Tensor* tensor : Signature(graph).order(tensors)) {
      inputs.push_back(allocate(tensor->dtype(), tensor->shape()));
      shapes.push_back(tensor->shape());
      runner.enqueue_copy(inputs.back().data, tensor->data(), tensor->byte_size(), nullptr);
    }
    runner.wait();
    for (const Dims& shape : runner.output_shapes(shapes)) {
      const DType dtype = graph.outputs()[outputs.size()].value->dtype();
      outputs.push_back(std::ranges::count(shape, kSizeFromData) > 0 ? TensorView{.dtype = dtype}
                                                                     : allocate(dtype, shape));
    }
  }

  void enqueue(Runner& runner, int64_t count) const {
    for (int64_t i = 0; i < count; ++i) runner.enqueue(inputs, outputs, nullptr);
  }

  /// The mean of so many, back to back.
  double time_us(Runner& runner, int64_t count) const {
    return microseconds_of([&] {
             enqueue(runner, count);
             runner.wait();
           }) /
           static_cast<double>(count);
  }

  std::vector<Memory> memory;
  std::vector<TensorView> inputs, outputs;
};

struct Trace {
  double time_us = 0;  ///< What it is ranked by.
  std::vector<Tracer::Event> events;
};

/// The mean of the middle half. Random numbers may steer a loop, so only those that took the median's course count.
Trace typical_of(std::vector<Trace> traces) {
  std::ranges::sort(traces, {}, &Trace::time_us);
  std::erase_if(traces, [median = traces[traces.size() / 2].events](const Trace& trace) {
    return !std::ranges::equal(trace.events, median, {}, &Tracer::Event::step, &Tracer::Event::step);
  });
  const std::span middle = std::span(traces).subspan(traces.size() / 4, (traces.size() + 1) / 2);
  const auto weight = 1 / static_cast<double>(middle.size());
  Trace mean{.events = middle.front().events};
  for (Tracer::Event& event : mean.events) event.span = {};
  for (const Trace& trace : middle) {
    mean.time_us += weight * trace.time_us;
    for (size_t i = 0; i < trace.events.size(); ++i) {
      mean.events[i].span.start_us += weight * trace.events[i].span.start_us;
      mean.events[i].span.end_us += weight * trace.events[i].span.end_us;
    }
  }
  return mean;
}

class Timer {
 public:
  Timer(PlanStore& store, const NamedTensors& inputs, const Reporter& reporter)
      : store_(store),
        inputs_(inputs),
        reporter_(reporter),
        traced_(store, &tracer_),
        request_(store, traced_, inputs) {}

  explain::Measurement run() {
    request_.time_us(traced_, 1);  // It may build, and it sets the launches up.
    explain::Measurement measurement = store_.machine().first_device()->is_host() ? run_on_host() : run_on_device();
    measurement.sizes = traced_.sizes();
    return measurement;
  }

 private:
  /// Tracing costs two readings of the clock a step, so the traced requests are the timed ones.
  explain::Measurement run_on_host() {
    constexpr size_t kMostTraces = 300;
    constexpr double kHostBudgetUs = kBudgetUs / 2;
    std::vector<Trace> traces;
    for (double spent_us = 0; spent_us < kHostBudgetUs && traces.size() < kMostTraces;
         spent_us += traces.back().time_us) {
      reporter_.progress("timing", std::llround(100 * spent_us / kHostBudgetUs), 100);
      tracer_.start();
      const double time_us = request_.time_us(traced_, 1);
      traces.push_back({time_us, recorded()});
    }
    Trace typical = typical_of(std::move(traces));
    return {.time_us = typical.time_us, .events = std::move(typical.events)};
  }

  /// Plain and traced requests take turns, so that both meet the same clock and temperature.
  explain::Measurement run_on_device() {
    Runner plain(store_);
    request_.time_us(plain, 1);
    double time_us = request_.time_us(plain, 1);
    const auto count_for = [&](double span_us) { return std::llround(std::ceil(span_us / time_us)); };
    time_us = request_.time_us(plain, count_for(kWarmUpUs));

    std::vector<double> means;
    std::vector<Trace> traces;
    for (double spent_us = 0; std::ssize(means) < kRounds && spent_us < kBudgetUs;) {
      reporter_.progress("timing", std::ssize(means), kRounds);
      spent_us += microseconds_of([&] {
        means.push_back(request_.time_us(plain, count_for(kRoundUs)));
        for (int64_t i = 0; i < std::min<int64_t>(kTracesInRound, count_for(kRoundUs)); ++i)
          traces.push_back(trace_after(count_for(kRoundUs / kTracesInRound)));
      });
    }

    std::vector<double> latencies;
    plain.run(inputs_);
    for (int64_t i = 0; i < std::min<int64_t>(31, count_for(kRoundUs)); ++i)
      latencies.push_back(microseconds_of([&] { plain.run(inputs_); }));
    return {.time_us = median_of(means),
            .with_transfers_us = median_of(latencies),
            .events = typical_of(std::move(traces)).events};
  }

  /// Traces a request that follows so many others without a gap, as the timed ones do.
  Trace trace_after(int64_t others) {
    request_.enqueue(traced_, others);
    tracer_.start();
    request_.time_us(traced_, 1);
    Trace trace{.events = recorded()};
    for (const Tracer::Event& event : trace.events) trace.time_us = std::max(trace.time_us, event.span.end_us);
    return trace;
  }

  /// With times from the first step's start.
  std::vector<Tracer::Event> recorded() {
    std::vector<Tracer::Event> events = tracer_.finish();
    double origin_us = std::numeric_limits<double>::infinity();
    for (const Tracer::Event& event : events) origin_us = std::min(origin_us, event.span.start_us);
    for (Tracer::Event& event : events) event.span = {event.span.start_us - origin_us, event.span.end_us - origin_us};
    return events;
  }

  PlanStore& store_;
  const NamedTensors& inputs_;
  const Reporter& reporter_;
  Tracer tracer_;
  Runner traced_;
  Resident request_;
};

}  // namespace

explain::Measurement measure(PlanStore& store, const NamedTensors& inputs, const Reporter& reporter) {
  return Timer(store, inputs, reporter).run();
}

}  // namespace eaves::api
