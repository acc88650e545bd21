#include "runtime/tracer.h"

#include <algorithm>
#include <utility>

#include "plan/profiler.h"

namespace eaves {

double Tracer::now_us() const {
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - origin_).count() -
         stood_still_us_;
}

std::vector<Tracer::Event> Tracer::finish() {
  is_recording_ = false;
  return std::exchange(events_, {});
}

void Tracer::run(const std::function<void()>& work, std::span<const Step> steps, Executable* on_device,
                 Queues& queues) {
  if (!is_recording_) return work();
  if (on_device == nullptr) queues.wait();
  const double start_us = now_us();
  work();
  queues.wait();
  const double end_us = now_us();
  if (on_device == nullptr) return events_.push_back({&steps.front(), {start_us, end_us}});

  // The one moment that both clocks know is the end.
  const std::vector<Span> spans = on_device->spans(queues.turn_to(steps.front().device));
  const double shift_us = end_us - std::ranges::max(spans, {}, &Span::end_us).end_us;
  for (size_t i = 0; i < steps.size(); ++i)
    events_.push_back({&steps[i], {spans[i].start_us + shift_us, spans[i].end_us + shift_us}});
  stood_still_us_ += now_us() - end_us;
}

bool is_observed_singly(const Queues& queues, int device) {
  return queues.device(device).is_host() && (queues.tracer() != nullptr || is_profiled());
}

void observe(std::function<void(const Bindings&)>& run, std::span<const Step> steps, Executable* executable,
             Queues& queues) {
  Executable* const on_device = queues.device(steps.front().device).is_host() ? nullptr : executable;
  if (is_profiled() && on_device == nullptr) {
    run = [inner = std::move(run), steps](const Bindings& sizes) {
      const ProfilerRange range(steps.front());
      inner(sizes);
    };
  }
  if (queues.tracer() == nullptr) return;
  if (on_device != nullptr) on_device->start_tracing();
  run = [inner = std::move(run), steps, on_device, &queues](const Bindings& sizes) {
    queues.tracer()->run([&] { inner(sizes); }, steps, on_device, queues);
  };
}

}  // namespace eaves
