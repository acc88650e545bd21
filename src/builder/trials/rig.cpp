// A trial's buffers are the match's variable inputs, then its outputs, then the packed constants, and last the
// workspace.
#include "builder/trials/rig.h"

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "base/math.h"
#include "builder/subgraph.h"

namespace eaves::builder {
namespace {

constexpr int64_t kAlignment = 256;
constexpr int64_t kGuardBytes = 1024;
/// NaN in every floating-point type.
constexpr uint8_t kPoison = 0xff;

/// A chain is long enough to hide the cost of launching it, and no longer.
constexpr double kChainMicroseconds = 400;
constexpr double kShortestChain = 2;
constexpr double kLongestChain = 20;

int64_t guarded_bytes(const Footprint& output) {
  return round_up(output.end() * output.element_bytes, kAlignment) + 2 * kGuardBytes;
}

}  // namespace

Rig::Rig(Workbench& bench, CodeStore& code, const Option& option, std::span<const Kernel* const> kernels,
         std::span<const Bindings> sizes, Coverage coverage)
    : bench_(bench),
      code_(code),
      option_(option),
      coverage_(coverage),
      inputs_(variable_inputs(option.match)),
      constants_(kernels) {
  int64_t bytes = 0;
  for (const Bindings& each : sizes) bytes = std::max(bytes, setups_.emplace_back(set_up(each)).bytes);
  int64_t workspace_bytes = 0;
  for (const Kernel* kernel : kernels) workspace_bytes = std::max(workspace_bytes, kernel->workspace_bytes);
  scratch_ = bench_.scratch(bytes + workspace_bytes);
  workspace_ = {scratch_ + bytes, static_cast<size_t>(workspace_bytes)};
  upload_constants();
}

Rig::Setup Rig::set_up(const Bindings& sizes) const {
  Setup setup{.exam = std::make_unique<Exam>(option_, sizes, coverage_)};
  for (const RandomInput& input : setup.exam->inputs()) {
    setup.offsets.push_back(setup.bytes);
    setup.bytes += round_up(input.bytes(), kAlignment);
  }
  for (const Value* output : option_.match.outputs) {
    setup.offsets.push_back(setup.bytes + kGuardBytes);
    setup.bytes += guarded_bytes(setup.outputs.emplace_back(Footprint::of(option_.site->view(output), sizes)));
  }
  return setup;
}

void Rig::upload_constants() {
  const auto is_aligned = [](const Tensor& tensor) {
    return reinterpret_cast<uintptr_t>(tensor.data()) % kBufferAlignment == 0;
  };
  if (bench_.device().is_host() && std::ranges::all_of(constants_.tensors(), is_aligned)) {
    for (const Tensor& tensor : constants_.tensors())
      constant_addresses_.push_back(const_cast<std::byte*>(tensor.data()));  // No step writes to a constant.
    return;
  }

  const auto size_of = [](const Tensor& tensor) { return static_cast<int64_t>(tensor.byte_size()); };
  int64_t bytes = kAlignment;
  for (const Tensor& tensor : constants_.tensors()) bytes += round_up(size_of(tensor), kAlignment);
  constant_memory_ = bench_.device().allocate(bytes);

  std::byte* address = constant_memory_.get();
  for (const Tensor& tensor : constants_.tensors()) {
    if (size_of(tensor) > 0) bench_.device().copy(address, tensor.data(), size_of(tensor), bench_.stream());
    constant_addresses_.push_back(address);
    address += round_up(size_of(tensor), kAlignment);
  }
  bench_.device().synchronize(bench_.stream());
}

Rig::Chain Rig::prepare(const Kernel& kernel, int length) const {
  Chain chain;
  Step step{.graph = kernel.graph, .parameters = kernel.parameters};
  if (!kernel.source.empty()) {
    chain.modules.push_back(bench_.device().load(code_.code({option_.backend, &kernel.source})));
    step.code = 0;
  }

  const auto in_buffer = [&](const Value* value, size_t buffer) {
    View view = option_.site->view(value);
    view.buffer = static_cast<int>(buffer);
    return view;
  };
  for (const Value* output : option_.match.outputs)
    step.outputs.push_back(in_buffer(output, inputs_.size() + step.outputs.size()));
  for (const auto& input : kernel.inputs) {
    if (const auto* constant = std::get_if<PackedConstant>(&input)) {
      const int index = constants_.index_of(*constant);
      const auto first_constant = static_cast<int>(inputs_.size() + step.outputs.size());
      step.inputs.push_back(view_of(first_constant + index, constants_.tensors()[index]));
    } else {
      const auto found = std::ranges::find(inputs_, std::get<const Value*>(input));
      ensure(found != inputs_.end(), "a kernel reads only its match's inputs, and constants only packed");
      step.inputs.push_back(in_buffer(*found, found - inputs_.begin()));
    }
  }

  if (kernel.workspace_bytes > 0) {
    const size_t buffer = inputs_.size() + step.outputs.size() + constant_addresses_.size();
    step.outputs.push_back(workspace_view(static_cast<int>(buffer), kernel.workspace_bytes));
  }

  chain.steps.assign(length, step);
  for (int link = 1; link < length; ++link) chain.steps[link].after = {link - 1};
  chain.executable = bench_.device().prepare(chain.steps, 0, length, chain.modules);
  return chain;
}

std::vector<std::byte*> Rig::fill(const Setup& setup) const {
  std::vector<std::byte*> buffers;
  for (const int64_t offset : setup.offsets) buffers.push_back(scratch_ + offset);
  const std::vector<RandomInput>& inputs = setup.exam->inputs();
  for (size_t i = 0; i < inputs.size(); ++i) bench_.tile(buffers[i], inputs[i].bytes(), inputs[i].pattern());
  for (size_t i = 0; i < setup.outputs.size(); ++i)
    bench_.device().fill(buffers[inputs.size() + i] - kGuardBytes, kPoison, guarded_bytes(setup.outputs[i]),
                         bench_.stream());
  buffers.insert(buffers.end(), constant_addresses_.begin(), constant_addresses_.end());
  if (!workspace_.empty()) bench_.device().fill(workspace_.data(), kPoison, std::ssize(workspace_), bench_.stream());
  buffers.push_back(workspace_.data());
  return buffers;
}

double Rig::time(const Kernel& kernel) {
  const double estimate = std::max(option_.candidates.front().estimated_us, 1.0);
  const auto length = static_cast<int>(std::clamp(kChainMicroseconds / estimate, kShortestChain, kLongestChain));
  const Chain chain = prepare(kernel, length);
  const std::vector<std::byte*> buffers = fill(setups_.front());
  const Frame frame{buffers, setups_.front().exam->sizes()};
  return bench_.time([&] { chain.executable->enqueue(frame, bench_.stream()); }) / length;
}

std::optional<std::string> Rig::check(const Kernel& kernel) {
  const Chain chain = prepare(kernel, 1);
  for (const Setup& setup : setups_) {
    const std::vector<std::byte*> buffers = fill(setup);
    chain.executable->enqueue({buffers, setup.exam->sizes()}, bench_.stream());
    bench_.device().synchronize(bench_.stream());
    if (!setup.exam->may_fault()) chain.executable->report_faults();

    for (size_t output = 0; output < setup.outputs.size(); ++output) {
      const std::byte* buffer = buffers[inputs_.size() + output];
      if (auto flaw =
              coverage_ == Coverage::Whole ? judge_whole(setup, output, buffer) : judge_samples(setup, output, buffer))
        return flaw;
    }
  }
  return std::nullopt;
}

std::optional<std::string> Rig::judge_samples(const Setup& setup, size_t output, const std::byte* buffer) const {
  const Footprint& footprint = setup.outputs[output];
  const std::vector<int64_t>& positions = setup.exam->positions(output);
  if (positions.empty()) return std::nullopt;
  const int64_t width = footprint.element_bytes;
  std::byte* const samples = bench_.staging(std::ssize(positions) * width);
  for (int64_t i = 0; i < std::ssize(positions); ++i)
    bench_.device().copy(samples + i * width, buffer + footprint.position(positions[i]) * width, width,
                         bench_.stream());
  bench_.device().synchronize(bench_.stream());

  const DType dtype = option_.site->view(option_.match.outputs[output]).dtype;
  std::vector<Scalar> actual;
  for (int64_t i = 0; i < std::ssize(positions); ++i) actual.push_back(read_scalar(dtype, samples, i));
  return setup.exam->judge(output, actual);
}

std::optional<std::string> Rig::judge_whole(const Setup& setup, size_t output, const std::byte* buffer) const {
  const Footprint& footprint = setup.outputs[output];
  const std::span image(bench_.staging(guarded_bytes(footprint)), guarded_bytes(footprint));
  bench_.device().copy(image.data(), buffer - kGuardBytes, std::ssize(image), bench_.stream());
  bench_.device().synchronize(bench_.stream());

  // With each element taken out and poisoned again, any other byte was written by mistake.
  const DType dtype = option_.site->view(option_.match.outputs[output]).dtype;
  std::vector<Scalar> actual;
  for (int64_t ordinal = 0, count = footprint.count(); ordinal < count; ++ordinal) {
    std::byte* element = &image[kGuardBytes + footprint.position(ordinal) * footprint.element_bytes];
    actual.push_back(read_scalar(dtype, element, 0));
    std::memset(element, kPoison, footprint.element_bytes);
  }
  const auto stray = std::ranges::find_if(image, [](std::byte byte) { return byte != std::byte{kPoison}; });
  if (stray != image.end())
    return text("it wrote byte {} of the buffer of output {}, which is outside its view {}",
                stray - image.begin() - kGuardBytes, output,
                to_string(option_.site->view(option_.match.outputs[output])));
  actual.resize(setup.exam->positions(output).size());
  return setup.exam->judge(output, actual);
}

}  // namespace eaves::builder
