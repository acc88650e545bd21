#include <algorithm>

#include "backends/reference/reference.h"
#include "base/fail.h"
#include "plan/host_device.h"
#include "plan/interpreted.h"

namespace eaves {
namespace {

class Interpreter final : public Executable {
 public:
  explicit Interpreter(std::span<const Step> steps) : steps_(steps) {
    for (const Step& step : steps)
      ensure(step.graph != nullptr && std::ranges::all_of(step.inputs, &View::is_dense) &&
                 std::ranges::all_of(step.outputs, &View::is_dense),
             "a reference step is a graph on dense views");
  }

  void enqueue(const Frame& frame, Stream /*stream*/) override {
    for (const Step& step : steps_) interpret(step, frame);
  }

 private:
  std::span<const Step> steps_;
};

class ReferenceDevice final : public HostDevice {
 public:
  const DeviceInfo& info() const override { return info_; }

  std::unique_ptr<Executable> prepare(std::span<const Step> steps, size_t first, size_t count,
                                      std::span<const std::shared_ptr<const Module>> /*modules*/) override {
    return std::make_unique<Interpreter>(steps.subspan(first, count));
  }

 private:
  DeviceInfo info_{.backend = "reference", .architecture = "", .name = "reference interpreter"};
};

}  // namespace

std::shared_ptr<Device> reference_device() { return std::make_shared<ReferenceDevice>(); }

}  // namespace eaves
