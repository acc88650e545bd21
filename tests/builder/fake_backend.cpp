#include "builder/fake_backend.h"

#include "base/elements.h"
#include "base/fail.h"
#include "base/memory.h"
#include "builder/subgraph.h"
#include "builder/trials/oracle.h"
#include "ops/window.h"
#include "plan/footprint.h"

namespace eaves {
namespace {

void copy_element(DType to_type, void* to, int64_t to_index, DType from_type, const void* from, int64_t from_index) {
  if (is_float(to_type))
    write_real(to_type, to, to_index, read_real(from_type, from, from_index));
  else
    write_integer(to_type, to, to_index, read_integer(from_type, from, from_index));
}

void run(const Step& step, const Frame& frame) {
  if (step.outputs.size() > step.graph->outputs().size())
    std::memset(frame.buffers[step.outputs.back().buffer], 0x7f, step.outputs.back().shape[0].value());
  std::vector<Tensor> inputs;
  for (const View& view : step.inputs) {
    const Footprint footprint = Footprint::of(view, frame.sizes);
    Tensor& input = inputs.emplace_back(step.graph->inputs()[inputs.size()]->dtype(), footprint.shape);
    for (int64_t i = 0; i < footprint.count(); ++i)
      copy_element(input.dtype(), input.mutable_data(), i, view.dtype, frame.buffers[view.buffer],
                   footprint.position(i));
  }
  const std::vector<Tensor> results = ops::evaluate(*step.graph, inputs, frame.sizes);
  for (size_t output = 0; output < results.size(); ++output) {
    const View& view = step.outputs[output];
    const Footprint footprint = Footprint::of(view, frame.sizes);
    std::byte* buffer = frame.buffers[view.buffer];
    for (int64_t i = 0; i < footprint.count(); ++i)
      copy_element(view.dtype, buffer, footprint.position(i), results[output].dtype(), results[output].data(), i);
    if (step.parameters.get<int64_t>("wrong") != 0) write_real(view.dtype, buffer, footprint.end() - 1, 99);
  }
}

struct FakeExecutable final : Executable {
  FakeExecutable(std::span<const Step> steps, double& clock_us) : steps(steps), clock_us(clock_us) {}

  void enqueue(const Frame& frame, Stream /*stream*/) override {
    for (const Step& step : steps) {
      if (step.parameters.get<int64_t>("launches") == 0) fail(ErrorKind::Internal, "too many threads");
      if (clock_us >= 0)
        clock_us +=
            step.parameters.get<double>("us") + (step.tactic.empty() ? 0 : step.parameters.get<double>("crowded_us"));
      else
        run(step, frame);
    }
  }

  std::span<const Step> steps;
  double& clock_us;
};

struct FakeDevice final : Device {
  const DeviceInfo& info() const override { return description; }
  bool is_host() const override { return !poses_as_gpu; }

  Memory allocate(int64_t bytes) override {
    Memory memory = allocate_zeroed(bytes, 256);
    fill(memory.get(), 0xff, bytes, nullptr);
    return memory;
  }
  Memory allocate_staging(int64_t bytes) override { return allocate(bytes); }
  void copy(void* to, const void* from, int64_t bytes, Stream /*stream*/) override { std::memcpy(to, from, bytes); }
  void fill(void* to, uint8_t byte, int64_t bytes, Stream /*stream*/) override { std::memset(to, byte, bytes); }
  std::shared_ptr<void> create_stream() override { return nullptr; }
  void synchronize(Stream /*stream*/) override {}

  double time(Stream /*stream*/, const std::function<void()>& work) override {
    ++timings;
    clock_us = 0;
    work();
    return std::exchange(clock_us, -1);
  }

  std::shared_ptr<const Module> load(const Tensor& /*code*/) override { return std::make_shared<Module>(); }
  std::unique_ptr<Executable> prepare(std::span<const Step> steps, size_t first, size_t count,
                                      std::span<const std::shared_ptr<const Module>> /*modules*/) override {
    return std::make_unique<FakeExecutable>(steps.subspan(first, count), clock_us);
  }

  DeviceInfo description{"fake", "any", "fake device"};
  double clock_us = -1;  ///< Negative unless work is being timed, which then only advances it.
  int timings = 0;
  bool poses_as_gpu = false;
};

Multiply multiply_of(const Match& match, const Site& site) {
  const Node* first = match.nodes.front();
  return first->has(Trait::Contraction) ? site.multiply.at(first) : Multiply::Exact;
}

Kernel generate(const Match& match, const Site& site, const FakeKernel& fake) {
  Kernel kernel{.source = fake.flaw == FakeKernel::Flaw::DoesNotCompile ? "nonsense" : fake.name,
                .graph = std::make_shared<Graph>(builder::isolate(match)),
                .parameters = {{"us", fake.actual_us},
                               {"crowded_us", fake.crowded_us},
                               {"wrong", int64_t{fake.flaw == FakeKernel::Flaw::WrongCorner}},
                               {"launches", int64_t{fake.flaw != FakeKernel::Flaw::DoesNotLaunch}},
                               {"multiply", static_cast<int64_t>(multiply_of(match, site))}},
                .workspace_bytes = fake.workspace_bytes};
  for (const Value* input : builder::variable_inputs(match)) kernel.inputs.emplace_back(input);
  return kernel;
}

class FakeTactic final : public Tactic {
 public:
  FakeTactic(std::string_view name, const std::vector<FakeKernel>& kernels, const std::vector<FakeKernel>& eight_bit)
      : name_(name), kernels_(kernels), eight_bit_(eight_bit) {}

  std::string_view name() const override { return name_; }
  bool is_foreign() const override { return name_ == "foreign"; }

  std::vector<Match> match(const Node& anchor, const Site& site) const override {
    if (name_ != "fused") return {Match::of({&anchor}, site)};
    const std::vector<Node*>& users = anchor.output()->users;
    if (!anchor.has(Trait::Contraction) || users.size() != 1 || !users[0]->has(Trait::Elementwise) ||
        !site.is_open(users[0]))
      return {};
    return {Match::of({&anchor, users[0]}, site)};
  }

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    const bool has_eight_bits = !eight_bit_.empty() && multiply_of(match, site) == Multiply::Int8;
    std::vector<Candidate> candidates;
    for (const FakeKernel& fake : has_eight_bits ? eight_bit_ : kernels_)
      candidates.push_back(
          {fake.name, fake.estimated_us, [match, &site, fake] { return generate(match, site, fake); }});
    return candidates;
  }

 private:
  std::string_view name_;
  const std::vector<FakeKernel>& kernels_;
  const std::vector<FakeKernel>& eight_bit_;
};

}  // namespace

FakeBackend::FakeBackend() : device_(std::make_shared<FakeDevice>()) {
  tactics_.push_back(std::make_unique<FakeTactic>("single", single, eight_bit));
  tactics_.push_back(std::make_unique<FakeTactic>("fused", fused, eight_bit));
  tactics_.push_back(std::make_unique<FakeTactic>("foreign", foreign, eight_bit));
}

int FakeBackend::timings() const { return static_cast<const FakeDevice&>(*device_).timings; }

void FakeBackend::pose_as_gpu() { static_cast<FakeDevice&>(*device_).poses_as_gpu = true; }

bool FakeBackend::accepts(const Node& node) const {
  return node.primitive->element != nullptr && std::ranges::count(refused, node.primitive) == 0;
}

LayoutWishes FakeBackend::wishes(const Node& node, Multiply /*multiply*/) const {
  if (!node.is(ops::kConv)) return {};
  const Layout layout = Layout::channels_last(node.output()->rank(), 16);
  return {.inputs = {layout}, .output = layout};
}

Tensor FakeBackend::compile(const std::string& source) const {
  ++compilations;
  if (source == "nonsense") fail(ErrorKind::Internal, "a syntax error");
  return {DType::UInt8, {4}};
}

}  // namespace eaves
