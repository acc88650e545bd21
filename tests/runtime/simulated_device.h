#pragma once

#include "backends/reference/reference.h"
#include "base/fail.h"

namespace eaves {

/// An accelerator as slow as the Device contract allows: it starts a stream's work only when someone waits for it.
/// Its memory starts poisoned. So a missing wait gives a wrong answer, on any machine. It serves one thread.
class SimulatedDevice final : public Device {
 public:
  int64_t allocations = 0;
  int64_t waits = 0;
  int64_t largest_block = int64_t{1} << 30;

  const DeviceInfo& info() const override { return info_; }
  bool is_host() const override { return false; }

  Memory allocate(int64_t bytes) override {
    if (bytes > largest_block) fail(ErrorKind::Resource, "too little simulated memory");
    ++allocations;
    Memory memory = host_->allocate(bytes);
    host_->fill(memory.get(), 0xff, bytes, nullptr);
    return memory;
  }
  Memory allocate_staging(int64_t bytes) override { return allocate(bytes); }

  void copy(void* to, const void* from, int64_t bytes, Stream stream) override {
    pending_[stream].push_back([=, this] { host_->copy(to, from, bytes, nullptr); });
  }
  void fill(void* to, uint8_t byte, int64_t bytes, Stream stream) override {
    pending_[stream].push_back([=, this] { host_->fill(to, byte, bytes, nullptr); });
  }

  std::shared_ptr<void> create_stream() override { return std::make_shared<char>(); }
  void synchronize(Stream stream) override {
    ++waits;
    for (const auto& work : std::exchange(pending_[stream], {})) work();
  }

  double time(Stream, const std::function<void()>&) override { broken("nothing is tuned"); }
  std::shared_ptr<const Module> load(const Tensor&) override { broken("nothing is compiled"); }

  std::unique_ptr<Executable> prepare(std::span<const Step> steps, size_t first, size_t count,
                                      std::span<const std::shared_ptr<const Module>> modules) override {
    return std::make_unique<Deferred>(*this, host_->prepare(steps, first, count, modules));
  }

 private:
  struct Deferred final : Executable {
    Deferred(SimulatedDevice& device, std::unique_ptr<Executable> steps) : device(device), steps(std::move(steps)) {}

    void enqueue(const Frame& frame, Stream stream) override {
      device.pending_[stream].push_back(
          [this, buffers = std::vector(frame.buffers.begin(), frame.buffers.end()), sizes = frame.sizes] {
            try {
              steps->enqueue({buffers, sizes}, nullptr);
            } catch (const Error&) {
              fault = std::current_exception();
            }
          });
    }

    void report_faults() override {
      if (fault) std::rethrow_exception(std::exchange(fault, nullptr));
    }

    SimulatedDevice& device;
    std::unique_ptr<Executable> steps;
    std::exception_ptr fault;
  };

  DeviceInfo info_{.backend = "simulated", .name = "simulated accelerator"};
  std::shared_ptr<Device> host_ = reference_device();
  std::map<Stream, std::vector<std::function<void()>>> pending_;
};

}  // namespace eaves
