#include "runtime/loaded_plan.h"

#include "base/fail.h"
#include "ops/custom.h"

namespace eaves {
namespace {

/// The constants that wait for their place on one device, and where to note it.
struct Uploads {
  std::vector<const Buffer*> constants;
  std::vector<std::byte**> addresses;
};

bool is_usable_in_place(const Buffer& constant, const Device& device) {
  return device.is_host() && reinterpret_cast<uintptr_t>(constant.content.data()) % kBufferAlignment == 0;
}

/// Loads code, and lists by device the constants that remain to be uploaded.
void load(LoadedPlan::Body& body, const Plan& plan, const Devices& devices, std::span<Uploads> uploads) {
  body.plan = &plan;
  body.constants.resize(plan.buffers.size());
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    const Buffer& buffer = plan.buffers[i];
    if (buffer.kind != Buffer::Kind::Constant) continue;
    if (is_usable_in_place(buffer, *devices[buffer.device])) {
      body.constants[i] = const_cast<std::byte*>(buffer.content.data());  // No step writes to a constant.
    } else {
      uploads[buffer.device].constants.push_back(&buffer);
      uploads[buffer.device].addresses.push_back(&body.constants[i]);
    }
  }

  body.modules.resize(plan.code.size());
  body.regions.resize(plan.steps.size());
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const Step& step = plan.steps[i];
    if (step.graph) ops::check_host_functions(*step.graph);
    if (step.code >= 0 && body.modules[step.code] == nullptr)
      body.modules[step.code] = devices[step.device]->load(plan.code[step.code]);
    body.regions[i].resize(step.regions.size());
    for (size_t region = 0; region < step.regions.size(); ++region)
      load(body.regions[i][region], step.regions[region], devices, uploads);
  }
}

}  // namespace

LoadedPlan::LoadedPlan(std::shared_ptr<const Plan> plan, Devices devices, ConstantPool* pool)
    : plan_(std::move(plan)), devices_(std::move(devices)) {
  ensure(devices_.size() >= plan_->devices.size(), "each of a plan's devices is given");
  std::vector<Uploads> uploads(devices_.size());
  load(body_, *plan_, devices_, uploads);

  ConstantPool own;
  for (size_t device = 0; device < devices_.size(); ++device) {
    auto address = uploads[device].addresses.begin();
    for (Memory& memory : (pool != nullptr ? *pool : own).upload(*devices_[device], uploads[device].constants))
      **address++ = constant_memory_.emplace_back(std::move(memory)).get();
  }
}

}  // namespace eaves
