#include "backends/cuda/driver/event.h"

namespace eaves::cuda {
namespace {

class DriverEvent final : public Event {
 public:
  explicit DriverEvent(CUcontext context) : context_(context) {
    const ContextScope scope(context_);
    CUevent event = nullptr;
    check(driver().create_event(&event, CU_EVENT_DEFAULT), "create an event");
    event_ = owned(event, driver().destroy_event, context_);
  }

  void record(Stream stream) override {
    const ContextScope scope(context_);
    check(driver().record_event(event_.get(), static_cast<CUstream>(stream)), "record an event");
  }

  void hold(Stream stream) const override {
    const ContextScope scope(context_);
    check(driver().await_event(static_cast<CUstream>(stream), event_.get(), 0), "order two streams");
  }

  void wait() const override {
    const ContextScope scope(context_);
    check(driver().synchronize_event(event_.get()), "finish its work");
  }

  double microseconds_since(const Event& earlier) const override {
    wait();
    const ContextScope scope(context_);
    float milliseconds = 0;
    check(driver().elapsed_time(&milliseconds, dynamic_cast<const DriverEvent&>(earlier).event_.get(), event_.get()),
          "time its work");
    return 1e3 * milliseconds;
  }

 private:
  CUcontext context_;
  std::shared_ptr<CUevent_st> event_;
};

}  // namespace

std::unique_ptr<Event> make_event(CUcontext context) { return std::make_unique<DriverEvent>(context); }

}  // namespace eaves::cuda
