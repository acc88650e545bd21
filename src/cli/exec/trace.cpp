#include "cli/exec/trace.h"

#include <algorithm>
#include <deque>
#include <future>
#include <thread>

#include "base/elements.h"
#include "cli/stopwatch.h"

namespace eaves::cli::exec {
namespace {

void pause_for(double milliseconds) {
  if (milliseconds > 0) std::this_thread::sleep_for(std::chrono::duration<double, std::milli>(milliseconds));
}

/// The moment that all times count from, by both clocks.
struct Origin {
  DeviceEvent event;
  Stopwatch stopwatch;

  double now() const { return 1e3 * stopwatch.seconds(); }
};

/// One part of a request on the device.
struct Phase {
  explicit Phase(const Engine& engine) : start(engine.create_event()), end(engine.create_event()) {}

  template <class Work>
  void enqueue(const DeviceStream& stream, const Work& work) {
    start.record(stream.handle());
    work(stream.handle());
    end.record(stream.handle());
  }

  /// The length is measured by itself, since a float of milliseconds from the origin is too coarse for it.
  Interval read(const Origin& origin) const {
    const double since = 1e-3 * start.microseconds_since(origin.event);
    return {since, since + 1e-3 * end.microseconds_since(start)};
  }

  DeviceEvent start, end;
};

/// A request in flight.
struct Flight {
  explicit Flight(const Engine& engine) : to_device(engine), compute(engine), to_host(engine) {}

  Phase to_device, compute, to_host;
  Interval enqueue;
};

/// The requests of one stream. All are the same, so those in flight share their buffers.
class Client {
 public:
  Client(const Engine& engine, const NamedTensors& request, const Timing& timing)
      : engine_(engine),
        timing_(timing),
        context_(engine.create_context()),
        inward_(engine.create_stream()),
        computing_(engine.create_stream()),
        outward_(engine.create_stream()) {
    std::vector<Dims> shapes;
    for (const TensorInfo& input : engine.inputs()) {
      const Tensor& tensor = request.at(input.name);
      const Buffer& buffer = input_buffers_.emplace_back(engine, tensor.byte_size());
      std::copy_n(tensor.data(), tensor.byte_size(), static_cast<std::byte*>(buffer.on_host.get()));
      inputs_.push_back({buffer.on_device.data(), input.dtype, shapes.emplace_back(tensor.shape())});
    }
    for (const Dims& shape : context_.output_shapes(shapes)) {
      const TensorInfo& output = engine.outputs()[outputs_.size()];
      outputs_.push_back({.dtype = output.dtype, .shape = output.depends_on_data ? Dims() : shape});
    }
    // A first request tells the sizes that depend on data.
    allocate_outputs(false);
    copy_inputs(computing_.handle());
    context_.enqueue(inputs_, outputs_, computing_.handle());
    const std::vector<TensorView> results = context_.wait();
    for (size_t i = 0; i < results.size(); ++i) outputs_[i].shape = results[i].shape;
    allocate_outputs(true);
  }

  Trace run(const Origin& origin) {
    const size_t depth = timing_.overlaps ? 2 : 1;
    const double end = timing_.warm_up_ms + 1e3 * timing_.duration_s;
    Trace trace;
    std::deque<Flight> flights;
    const auto land = [&] {
      const Query query = read(flights.front(), origin);
      if (query.enqueue.start < timing_.warm_up_ms) {
        ++trace.warm_up_queries;
      } else {
        trace.queries.push_back(query);
      }
      Flight flight = std::move(flights.front());
      flights.pop_front();
      return flight;
    };
    for (int64_t timed = 0; timed < std::max<int64_t>(timing_.iterations, 1) || origin.now() < end;) {
      flights.push_back(flights.size() < depth ? Flight(engine_) : land());
      enqueue(flights.back(), origin);
      timed += flights.back().enqueue.start >= timing_.warm_up_ms ? 1 : 0;
      pause_for(timing_.idle_ms);
    }
    while (!flights.empty()) land();
    context_.wait();
    return trace;
  }

 private:
  struct Buffer {
    Buffer(const Engine& engine, size_t bytes)
        : on_device(engine.allocate(bytes)), on_host(engine.allocate_pinned(bytes)) {}

    DeviceBuffer on_device;
    std::shared_ptr<void> on_host;
  };

  void allocate_outputs(bool those_from_data) {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (engine_.outputs()[i].depends_on_data != those_from_data) continue;
      const int64_t bytes = byte_size(outputs_[i].dtype, element_count(outputs_[i].shape));
      outputs_[i].data = output_buffers_.emplace_back(engine_, bytes).on_device.data();
    }
  }

  void copy_inputs(void* stream) {
    for (const Buffer& buffer : input_buffers_)
      context_.enqueue_copy(buffer.on_device.data(), buffer.on_host.get(), buffer.on_device.size(), stream);
  }

  void copy_outputs(void* stream) {
    for (const Buffer& buffer : output_buffers_)
      context_.enqueue_copy(buffer.on_host.get(), buffer.on_device.data(), buffer.on_device.size(), stream);
  }

  void enqueue(Flight& flight, const Origin& origin) {
    if (timing_.transfers) {
      flight.to_device.enqueue(inward_, [&](void* stream) { copy_inputs(stream); });
      flight.to_device.end.hold(computing_.handle());
    }
    flight.compute.enqueue(computing_, [&](void* stream) {
      flight.enqueue.start = origin.now();
      context_.enqueue(inputs_, outputs_, stream);
      flight.enqueue.end = origin.now();
    });
    if (timing_.transfers) {
      flight.compute.end.hold(outward_.handle());
      flight.to_host.enqueue(outward_, [&](void* stream) { copy_outputs(stream); });
    }
  }

  Query read(const Flight& flight, const Origin& origin) const {
    const Interval compute = flight.compute.read(origin);
    if (!timing_.transfers)
      return {flight.enqueue, {compute.start, compute.start}, compute, {compute.end, compute.end}};
    return {flight.enqueue, flight.to_device.read(origin), compute, flight.to_host.read(origin)};
  }

  const Engine& engine_;
  const Timing& timing_;
  Context context_;
  DeviceStream inward_, computing_, outward_;
  std::vector<Buffer> input_buffers_, output_buffers_;
  std::vector<TensorView> inputs_, outputs_;
};

}  // namespace

Trace trace_requests(const Engine& engine, const NamedTensors& request, const Timing& timing) {
  std::deque<Client> clients;
  while (std::ssize(clients) < timing.streams) clients.emplace_back(engine, request, timing);
  pause_for(timing.sleep_ms);

  const DeviceStream stream = engine.create_stream();
  Origin origin{engine.create_event()};
  origin.event.record(stream.handle());
  origin.event.wait();
  std::vector<std::future<Trace>> traces;
  for (Client& client : clients) traces.push_back(std::async(std::launch::async, [&] { return client.run(origin); }));

  Trace all;
  for (std::future<Trace>& future : traces) {
    const Trace trace = future.get();
    all.warm_up_queries += trace.warm_up_queries;
    all.queries.insert(all.queries.end(), trace.queries.begin(), trace.queries.end());
  }
  std::ranges::sort(all.queries, {}, [](const Query& query) { return query.to_device.start; });
  return all;
}

}  // namespace eaves::cli::exec
