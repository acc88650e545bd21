#include <algorithm>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/operations/operation.h"
#include "base/fail.h"
#include "plan/host_device.h"
#include "plan/interpreted.h"

namespace eaves::cpu {
namespace {

std::unique_ptr<Operation> operation_for(const Step& step, const Kernels& kernels) {
  const auto& name = step.parameters.get<std::string>("operation");
  if (name == "map") return map_operation(step, kernels);
  if (name == "direct") return direct_operation(step, kernels);
  if (name == "word_direct") return word_direct_operation(step, kernels);
  if (name == "any_convolution") return any_convolution_operation(step, kernels);
  if (name == "winograd") return winograd_operation(step, kernels);
  if (name == "window") return window_operation(step, kernels);
  if (name == "chain") return chain_operation(step, kernels);
  if (name == "product") return product_operation(step, kernels);
  if (name == "attention") return attention_operation(step, kernels);
  if (name == "recurrence") return recurrence_operation(step, kernels);
  fail(ErrorKind::BadInput, "the engine has a step of the unknown kind '{}'; load it with --replan always", name);
}

/// Runs steps one by one, each on all threads.
class Sequence final : public Executable {
 public:
  Sequence(std::span<const Step> steps, const Kernels& kernels) : steps_(steps), kernels_(kernels) {
    for (const Step& step : steps) {
      operations_.push_back(step.graph ? nullptr : operation_for(step, kernels));
      inputs_.resize(std::max(inputs_.size(), step.inputs.size()));
    }
  }

  void enqueue(const Frame& frame, Stream /*stream*/) override {
    for (size_t i = 0; i < steps_.size(); ++i) {
      const Step& step = steps_[i];
      if (step.graph) {
        interpret(step, frame);
        continue;
      }
      const View& output = step.outputs[0];
      if (std::ranges::any_of(output.shape, [&](const Expr& size) { return evaluate(size, frame.sizes) == 0; }))
        continue;
      std::ranges::transform(step.inputs, inputs_.begin(), [&](const View& view) { return address_of(view, frame); });
      operations_[i]->run({kernels_, inputs_, address_of(output, frame), frame.sizes, fault_});
    }
  }

  void report_faults() override {
    require(!fault_.exchange(false), "an index is out of range; check the inputs that it comes from");
  }

 private:
  std::span<const Step> steps_;
  const Kernels& kernels_;
  std::vector<std::unique_ptr<Operation>> operations_;  ///< Null for a step that is interpreted.
  std::vector<const std::byte*> inputs_;
  std::atomic<bool> fault_ = false;
};

class CpuDevice final : public HostDevice {
 public:
  explicit CpuDevice(const InstructionSet& set)
      : info_{.backend = "cpu", .architecture = std::string(set.name), .name = processor_name()},
        kernels_(*set.kernels) {}

  const DeviceInfo& info() const override { return info_; }

  std::unique_ptr<Executable> prepare(std::span<const Step> steps, size_t first, size_t count,
                                      std::span<const std::shared_ptr<const Module>> /*modules*/) override {
    return std::make_unique<Sequence>(steps.subspan(first, count), kernels_);
  }

 private:
  DeviceInfo info_;
  const Kernels& kernels_;
};

}  // namespace

std::shared_ptr<Device> open_device(const InstructionSet& set) { return std::make_shared<CpuDevice>(set); }

}  // namespace eaves::cpu
