#include "backends/cuda/event.h"

#include <chrono>

#include "api/engine_state.h"
#include "api/guard.h"
#include "eaves/event.h"

namespace eaves {

/// A host device has done its work by the time that enqueue returns, so the host's clock serves it.
struct __attribute__((visibility("hidden"))) DeviceEvent::State {
  std::unique_ptr<cuda::Event> on_gpu;
  std::optional<std::chrono::steady_clock::time_point> recorded;
};

DeviceEvent Engine::create_event() const {
  return api::guarded(options().threads, [&] {
    Device& device = *state_->store->machine().first_device();
    return DeviceEvent(std::make_shared<DeviceEvent::State>(
        DeviceEvent::State{.on_gpu = device.is_host() ? nullptr : cuda::create_event(device)}));
  });
}

void DeviceEvent::record(void* stream) {
  if (state_->on_gpu) state_->on_gpu->record(stream);
  state_->recorded = std::chrono::steady_clock::now();
}

void DeviceEvent::hold(void* stream) const {
  if (state_->on_gpu) state_->on_gpu->hold(stream);
}

void DeviceEvent::wait() const {
  if (state_->on_gpu) state_->on_gpu->wait();
}

double DeviceEvent::microseconds_since(const DeviceEvent& earlier) const {
  const State& before = *earlier.state_;
  if (!state_->recorded || !before.recorded) fail(ErrorKind::Usage, "an event has no time until it is recorded");
  if (!state_->on_gpu != !before.on_gpu) fail(ErrorKind::Usage, "the two events are on different devices");
  if (state_->on_gpu) return state_->on_gpu->microseconds_since(*before.on_gpu);
  return std::chrono::duration<double, std::micro>(*state_->recorded - *before.recorded).count();
}

}  // namespace eaves
