#include "runtime/execution.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/elements.h"
#include "base/fail.h"
#include "base/math.h"
#include "eaves/cancel.h"
#include "ops/control_flow.h"
#include "runtime/tracer.h"

namespace eaves {
namespace {

int64_t bytes_of(const View& dense, const Bindings& sizes) {
  int64_t count = 1;
  for (const Expr& size : dense.shape) count *= evaluate(size, sizes);
  return byte_size(dense.dtype, count);
}

int64_t own_arena_bytes(const Plan& plan) {
  return plan.arena_bytes.empty() ? 0 : round_up(plan.arena_bytes.front(), kArenaAlignment);
}

}  // namespace

/// Only one of a plan's regions runs at a time, so they share what follows its own part.
int64_t arena_bytes_of(const Plan& plan) {
  int64_t regions = 0;
  for (const Step& step : plan.steps)
    for (const Plan& region : step.regions) regions = std::max(regions, arena_bytes_of(region));
  return own_arena_bytes(plan) + regions;
}

/// The memory of one plan or region, and its steps grouped into stages that run one after another.
class Activation {
 public:
  using Executables = std::vector<std::unique_ptr<Executable>>;

  Activation(const LoadedPlan::Body& body, Queues& queues, Executables& executables);
  Activation(const Activation&) = delete;
  Activation& operator=(const Activation&) = delete;

  void bind_input(size_t port, std::byte* address) { addresses_[plan_.inputs[port].view.buffer] = address; }
  void bind_output(size_t port, std::byte* address) { addresses_[plan_.outputs[port].view.buffer] = address; }
  void bind_arena(std::byte* arena);

  void run(const Bindings& sizes) {
    for (const SizeCondition& condition : plan_.conditions) condition.check(sizes);
    for (const Stage& stage : stages_) stage(sizes);
  }

 private:
  using Stage = std::function<void(const Bindings&)>;

  /// What a Loop step keeps between trips.
  struct LoopState {
    Memory iteration;
    Memory condition;
    std::vector<std::array<Memory, 2>> carried;  ///< Each trip reads what the last wrote, and writes the other.
    std::vector<Memory> rows;                    ///< On their way to the stacks.
  };

  void allocate_arenas();
  Stage stage_for(const Step& step, std::span<const LoadedPlan::Body> regions, Executables& executables);
  LoopState allocate_loop(const Step& step);

  void run_if(const Step& step, Activation& then_branch, Activation& else_branch, const Bindings& sizes);
  void run_loop(const Step& step, Activation& body, const LoopState& state, const Bindings& sizes);

  Memory allocate(int device, int64_t bytes) { return queues_.device(device).allocate(std::max<int64_t>(bytes, 1)); }
  Place place_of(const View& view, const Bindings& sizes) const;
  std::byte* port_address(const View& operand, const Bindings& sizes) const;
  void copy_into(const View& view, Place from, const Bindings& sizes);

  const Plan& plan_;
  Queues& queues_;
  std::vector<Memory> arenas_;  ///< By device; none for device 0.
  std::vector<std::byte*> addresses_;
  std::vector<std::unique_ptr<Activation>> regions_;
  std::vector<Stage> stages_;
};

Activation::Activation(const LoadedPlan::Body& body, Queues& queues, Executables& executables)
    : plan_(*body.plan), queues_(queues), addresses_(body.constants) {
  allocate_arenas();
  const std::vector<Step>& steps = plan_.steps;
  for (size_t first = 0, end = 0; first < steps.size(); first = end) {
    const int device = steps[first].device;
    const size_t limit = plan_.is_baseline || is_observed_singly(queues_, device) ? first + 1 : steps.size();
    while (end < limit && steps[end].kind == Step::Kind::Compute && steps[end].device == device) ++end;
    if (end == first) {
      stages_.push_back(stage_for(steps[end++], body.regions[first], executables));
      observe(stages_.back(), {&steps[first], 1}, nullptr, queues_);
      continue;
    }
    executables.push_back(queues_.device(device).prepare(steps, first, end - first, body.modules));
    stages_.emplace_back([this, device, executable = executables.back().get()](const Bindings& sizes) {
      executable->enqueue({addresses_, sizes}, queues_.turn_to(device));
    });
    observe(stages_.back(), {&steps[first], end - first}, executables.back().get(), queues_);
  }
}

void Activation::allocate_arenas() {
  arenas_.resize(plan_.arena_bytes.size());
  for (size_t i = 0; i < plan_.buffers.size(); ++i) {
    const Buffer& buffer = plan_.buffers[i];
    if (buffer.kind != Buffer::Kind::Activation || buffer.device == 0) continue;
    Memory& arena = arenas_.at(buffer.device);
    if (arena == nullptr) arena = allocate(buffer.device, plan_.arena_bytes[buffer.device]);
    addresses_[i] = arena.get() + buffer.offset;
  }
}

void Activation::bind_arena(std::byte* arena) {
  for (size_t i = 0; i < plan_.buffers.size(); ++i)
    if (const Buffer& buffer = plan_.buffers[i]; buffer.kind == Buffer::Kind::Activation && buffer.device == 0)
      addresses_[i] = arena + buffer.offset;
  for (const std::unique_ptr<Activation>& region : regions_) region->bind_arena(arena + own_arena_bytes(plan_));
}

Activation::Stage Activation::stage_for(const Step& step, std::span<const LoadedPlan::Body> regions,
                                        Executables& executables) {
  const auto activate = [&](size_t region) {
    return regions_.emplace_back(std::make_unique<Activation>(regions[region], queues_, executables)).get();
  };
  switch (step.kind) {
    case Step::Kind::Copy:
      return
          [this, &step](const Bindings& sizes) { copy_into(step.outputs[0], place_of(step.inputs[0], sizes), sizes); };
    case Step::Kind::If:
      return [this, &step, branches = std::array{activate(0), activate(1)}](const Bindings& sizes) {
        run_if(step, *branches[0], *branches[1], sizes);
      };
    case Step::Kind::Loop:
      return [this, &step, body = activate(0), state = allocate_loop(step)](const Bindings& sizes) {
        run_loop(step, *body, state, sizes);
      };
    case Step::Kind::Compute: break;
  }
  broken("Compute steps are run by their device");
}

Activation::LoopState Activation::allocate_loop(const Step& step) {
  const Plan& body = step.regions[0];
  const size_t carried = step.outputs.size() - ops::stack_count(step.parameters);
  LoopState state{.iteration = allocate(0, sizeof(int64_t)), .condition = allocate(0, sizeof(bool))};
  for (const Plan::Port& result : std::span(body.outputs).subspan(1)) {
    const int64_t bytes = body.buffers[result.view.buffer].bytes;
    if (state.carried.size() < carried)
      state.carried.push_back({allocate(0, bytes), allocate(0, bytes)});
    else
      state.rows.push_back(allocate(0, bytes));
  }
  return state;
}

void Activation::run_if(const Step& step, Activation& then_branch, Activation& else_branch, const Bindings& sizes) {
  Activation& branch = queues_.read(place_of(step.inputs[0], sizes), DType::Bool) != 0 ? then_branch : else_branch;
  for (size_t i = 1; i < step.inputs.size(); ++i) branch.bind_input(i - 1, port_address(step.inputs[i], sizes));
  for (size_t i = 0; i < step.outputs.size(); ++i) branch.bind_output(i, port_address(step.outputs[i], sizes));
  branch.run(sizes);
}

void Activation::run_loop(const Step& step, Activation& body, const LoopState& state, const Bindings& sizes) {
  const std::span<const View> operands = std::span(step.inputs).subspan(2);
  body.bind_input(0, state.iteration.get());
  body.bind_output(0, state.condition.get());
  for (size_t i = 0; i < operands.size(); ++i) body.bind_input(1 + i, port_address(operands[i], sizes));
  const std::span<const View> stacks = std::span(step.outputs).last(state.rows.size());
  for (size_t i = 0; i < stacks.size(); ++i) body.bind_output(1 + state.carried.size() + i, state.rows[i].get());
  const int64_t height = stacks.empty() ? 0 : evaluate(stacks[0].shape[0], sizes);

  const int64_t trips = queues_.read(place_of(step.inputs[0], sizes), DType::Int64);
  bool goes_on = queues_.read(place_of(step.inputs[1], sizes), DType::Bool) != 0;
  int64_t trip = 0;
  for (; goes_on && trip < trips; ++trip) {
    CancelWhen::check();
    queues_.write({0, state.iteration.get()}, trip);
    for (size_t i = 0; i < state.carried.size(); ++i) body.bind_output(1 + i, state.carried[i][trip % 2].get());
    body.run(sizes);
    for (size_t i = 0; i < state.carried.size(); ++i) body.bind_input(1 + i, state.carried[i][trip % 2].get());
    for (size_t i = 0; i < stacks.size() && trip < height; ++i) {
      const int64_t bytes = bytes_of(stacks[i], sizes) / height;
      Place row = place_of(stacks[i], sizes);
      row.address += trip * bytes;
      queues_.copy(row, {0, state.rows[i].get()}, bytes);
    }
    goes_on = queues_.read({0, state.condition.get()}, DType::Bool) != 0;
  }
  if (!stacks.empty()) ops::check_stack_height(trip, height);

  for (size_t i = 0; i < state.carried.size(); ++i) {
    const Place last = trip == 0 ? place_of(operands[i], sizes) : Place{0, state.carried[i][(trip - 1) % 2].get()};
    copy_into(step.outputs[i], last, sizes);
  }
}

Place Activation::place_of(const View& view, const Bindings& sizes) const {
  return {plan_.buffers[view.buffer].device,
          addresses_[view.buffer] + byte_size(view.dtype, evaluate(view.offset, sizes))};
}

/// Regions work on their step's operands in place.
std::byte* Activation::port_address(const View& operand, const Bindings& sizes) const {
  const Place place = place_of(operand, sizes);
  ensure(place.device == 0 && reinterpret_cast<uintptr_t>(place.address) % kBufferAlignment == 0,
         "a region's operands are aligned, and on device 0");
  return place.address;
}

void Activation::copy_into(const View& view, Place from, const Bindings& sizes) {
  queues_.copy(place_of(view, sizes), from, bytes_of(view, sizes));
}

Execution::Execution(std::shared_ptr<const LoadedPlan> plan, Tracer* tracer, std::span<std::byte> arena)
    : plan_(std::move(plan)),
      queues_(plan_->devices(), tracer),
      arena_bytes_(arena_bytes_of(plan_->plan())),
      activation_(std::make_unique<Activation>(plan_->body(), queues_, executables_)) {
  use_arena(arena);
}

Execution::~Execution() = default;

void Execution::use_arena(std::span<std::byte> arena) {
  if (arena.data() == nullptr && own_arena_ == nullptr && arena_bytes_ > 0)
    own_arena_ = queues_.device(0).allocate(arena_bytes_);
  if (arena.data() != nullptr && std::ssize(arena) < arena_bytes_)
    fail(ErrorKind::Usage, "the arena has {} bytes, but this request needs {}; give one of the engine's arena_bytes()",
         arena.size(), arena_bytes_);
  std::byte* const start = arena.data() != nullptr ? arena.data() : own_arena_.get();
  if (std::exchange(arena_, start) != start) activation_->bind_arena(start);
}

void Execution::enqueue(std::span<std::byte* const> inputs, std::span<std::byte* const> outputs, const Bindings& sizes,
                        Stream stream) {
  ensure(inputs.size() == plan().inputs.size() && outputs.size() == plan().outputs.size(), "each port has a buffer");
  for (size_t i = 0; i < inputs.size(); ++i) activation_->bind_input(i, inputs[i]);
  for (size_t i = 0; i < outputs.size(); ++i) activation_->bind_output(i, outputs[i]);
  queues_.begin(stream);
  activation_->run(sizes);
  queues_.end();
}

std::exception_ptr Execution::take_fault() {
  // All are asked, so that none keeps a fault for the next request.
  std::exception_ptr first;
  for (const std::unique_ptr<Executable>& executable : executables_) {
    try {
      executable->report_faults();
    } catch (const Error&) {
      if (!first) first = std::current_exception();
    }
  }
  return first;
}

}  // namespace eaves
