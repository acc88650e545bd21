#include "runtime/loaded_plan.h"

#include <utility>

#include "base/fail.h"
#include "base/math.h"

namespace eaves {
namespace {

constexpr int64_t kConstantAlignment = 256;

/// A constant that waits for its place on a device.
struct Upload {
  const Buffer* buffer;
  std::byte** address;
};

bool is_usable_in_place(const Buffer& constant, const Device& device) {
  return device.is_host() && std::cmp_greater_equal(constant.content.byte_size(), constant.bytes) &&
         reinterpret_cast<uintptr_t>(constant.content.data()) % kBufferAlignment == 0;
}

/// Loads code, and lists by device the constants that remain to be uploaded.
void load(LoadedPlan::Body& body, const Plan& plan, const Devices& devices, std::span<std::vector<Upload>> uploads) {
  body.plan = &plan;
  body.constants.resize(plan.buffers.size());
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    const Buffer& buffer = plan.buffers[i];
    if (buffer.kind != Buffer::Kind::Constant) continue;
    if (is_usable_in_place(buffer, *devices[buffer.device])) {
      body.constants[i] = const_cast<std::byte*>(buffer.content.data());  // No step writes to a constant.
    } else {
      uploads[buffer.device].push_back({&buffer, &body.constants[i]});
    }
  }

  body.modules.resize(plan.code.size());
  body.regions.resize(plan.steps.size());
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const Step& step = plan.steps[i];
    if (step.code >= 0 && body.modules[step.code] == nullptr)
      body.modules[step.code] = devices[step.device]->load(plan.code[step.code]);
    body.regions[i].resize(step.regions.size());
    for (size_t region = 0; region < step.regions.size(); ++region)
      load(body.regions[i][region], step.regions[region], devices, uploads);
  }
}

int64_t room_for(const Buffer& constant) {
  return round_up(std::max<int64_t>(constant.bytes, static_cast<int64_t>(constant.content.byte_size())),
                  kConstantAlignment);
}

Memory upload(Device& device, std::span<const Upload> uploads) {
  int64_t total = 0;
  for (const Upload& constant : uploads) total += room_for(*constant.buffer);
  if (total == 0) return nullptr;

  Memory memory = device.allocate(total);
  const std::shared_ptr<void> stream = device.create_stream();
  std::byte* place = memory.get();
  for (const auto& [buffer, address] : uploads) {
    const auto bytes = static_cast<int64_t>(buffer->content.byte_size());
    if (bytes > 0) device.copy(place, buffer->content.data(), bytes, stream.get());
    *address = place;
    place += room_for(*buffer);
  }
  device.synchronize(stream.get());
  return memory;
}

}  // namespace

LoadedPlan::LoadedPlan(std::shared_ptr<const Plan> plan, Devices devices)
    : plan_(std::move(plan)), devices_(std::move(devices)) {
  ensure(devices_.size() >= plan_->devices.size(), "each of a plan's devices is given");
  std::vector<std::vector<Upload>> uploads(devices_.size());
  load(body_, *plan_, devices_, uploads);
  for (size_t i = 0; i < devices_.size(); ++i) constant_memory_.push_back(upload(*devices_[i], uploads[i]));
}

}  // namespace eaves
