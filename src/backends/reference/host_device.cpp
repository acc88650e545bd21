#include <algorithm>
#include <chrono>

#include "backends/reference/reference.h"
#include "base/elements.h"
#include "base/fail.h"
#include "base/memory.h"
#include "ops/evaluator.h"

namespace eaves {
namespace {

std::byte* address_of(const View& view, const Frame& frame) {
  return frame.buffers[view.buffer] + byte_size(view.dtype, evaluate(view.offset, frame.sizes));
}

void interpret(const Step& step, const Frame& frame) {
  std::vector<Tensor> inputs;
  inputs.reserve(step.inputs.size());
  for (const View& view : step.inputs)
    inputs.push_back(Tensor::borrow(view.dtype, evaluate(view.shape, frame.sizes), address_of(view, frame)));

  const std::vector<Tensor> results = ops::evaluate(*step.graph, inputs, frame.sizes);
  ensure(results.size() == step.outputs.size(), "a step's graph computes all its outputs");
  for (size_t i = 0; i < results.size(); ++i) {
    const View& view = step.outputs[i];
    ensure(results[i].dtype() == view.dtype && results[i].shape() == evaluate(view.shape, frame.sizes),
           "a result has the type of its view");
    std::copy_n(results[i].data(), results[i].byte_size(), address_of(view, frame));
  }
}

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

/// Does all work at once, on the calling thread.
class HostDevice final : public Device {
 public:
  const DeviceInfo& info() const override { return info_; }
  bool is_host() const override { return true; }

  Memory allocate(int64_t bytes) override { return allocate_zeroed(bytes, 256); }
  Memory allocate_staging(int64_t bytes) override { return allocate(bytes); }

  void copy(void* to, const void* from, int64_t bytes, Stream /*stream*/) override {
    std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
  }

  void fill(void* to, uint8_t byte, int64_t bytes, Stream /*stream*/) override {
    std::fill_n(static_cast<uint8_t*>(to), bytes, byte);
  }

  std::shared_ptr<void> create_stream() override { return nullptr; }
  void synchronize(Stream /*stream*/) override {}

  double time(Stream /*stream*/, const std::function<void()>& work) override {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }

  std::shared_ptr<const Module> load(const Tensor& /*code*/) override { broken("reference steps have no code"); }

  std::unique_ptr<Executable> prepare(std::span<const Step> steps, size_t first, size_t count,
                                      std::span<const std::shared_ptr<const Module>> /*modules*/) override {
    return std::make_unique<Interpreter>(steps.subspan(first, count));
  }

 private:
  DeviceInfo info_{.backend = "reference", .architecture = "", .name = "reference interpreter"};
};

}  // namespace

std::shared_ptr<Device> reference_device() { return std::make_shared<HostDevice>(); }

}  // namespace eaves
