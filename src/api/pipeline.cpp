#include "api/pipeline.h"

#include <algorithm>
#include <atomic>
#include <random>
#include <utility>

#include "base/elements.h"
#include "ops/nonce.h"

namespace eaves::api {
namespace {

/// For each stage. Making a plan's activations anew is quick, next to building it.
constexpr size_t kMostIdlePlans = 8;

int64_t capacity_of(const Plan& plan, const Plan::Port& port) { return plan.buffers[port.view.buffer].bytes; }

}  // namespace

int64_t new_nonce() {
  static std::atomic<uint32_t> next = std::random_device()();
  return next++ & kMaxSize;
}

Pipeline::Pipeline(PlanStore& store, Tracer* tracer)
    : store_(store), device_(*store.machine().first_device()), tracer_(tracer), inbox_(device_) {}

Execution& Pipeline::execution_of(const PlanStore::Handle& entry) {
  if (const auto found = std::ranges::find(met_, entry, &Met::entry); found != met_.end()) {
    met_.splice(met_.begin(), met_, found);
  } else {
    drop_least_used();
    met_.emplace_front(entry, tracer_, arena_);
  }
  return met_.front().execution;
}

void Pipeline::drop_least_used() {
  size_t kept = 0;
  met_.remove_if([&](const Met& met) {
    const bool is_in_use =
        &met.execution == first_ || &met.execution == next_ || std::ranges::count(unreported_, &met.execution) > 0;
    return !met.entry->is_kept && ++kept >= kMostIdlePlans * store_.stages().size() && !is_in_use;
  });
}

void Pipeline::prepare(Bindings input_sizes) {
  PlanStore::Handle entry = store_.first_plan_for(input_sizes);
  first_ = &execution_of(entry);
  first_entry_ = std::move(entry);
  input_sizes_ = std::move(input_sizes);
}

int64_t Pipeline::input_capacity(size_t input) const {
  return capacity_of(first_->plan(), first_->plan().inputs[input]);
}

int64_t Pipeline::output_bytes(size_t output) const {
  const View& view = next_->plan().outputs[output].view;
  return byte_size(view.dtype, element_count(evaluate(view.shape, sizes())));
}

int64_t Pipeline::output_capacity(size_t output) const {
  return capacity_of(next_->plan(), next_->plan().outputs[output]);
}

void Pipeline::start(std::span<std::byte* const> inputs, Stream stream) {
  next_ = first_;
  next_inputs_ = inputs;
  const std::optional<int64_t> nonce = std::exchange(chosen_nonce_, std::nullopt);
  if (store_.draws_numbers()) input_sizes_[std::string(ops::kNonce)] = nonce ? *nonce : new_nonce();
  if (!finds_sizes()) return;

  found_sizes_ = input_sizes_;
  for (size_t i = 0; i < inputs.size(); ++i) addresses_[first_->plan().inputs[i].name] = inputs[i];
  for (PlanStore::Handle entry = first_entry_; entry->stage + 1 < store_.stages().size();) {
    run_until_pause(store_.stages()[entry->stage], stream);
    entry = store_.plan_after(*entry, found_sizes_);
    next_ = &execution_of(entry);
    gathered_inputs_.clear();
    for (const Plan::Port& port : next_->plan().inputs) gathered_inputs_.push_back(addresses_.at(port.name));
    next_inputs_ = gathered_inputs_;
  }
}

void Pipeline::run_until_pause(const Stage& stage, Stream stream) {
  std::vector<std::byte*> outputs;
  const std::span ports = next_->plan().outputs;
  for (const Plan::Port& port : ports.first(ports.size() - 1)) {
    Mirror& room = handed_on_.try_emplace(port.name, device_).first->second;
    outputs.push_back(addresses_[port.name] = room.on_device(output_capacity(outputs.size()), stream));
  }
  enqueue(stage, outputs, stream);
  device_.synchronize(stream);
  report_faults();  // After a fault, the sizes mean nothing.
  read_sizes(stage);
}

void Pipeline::finish(std::span<std::byte* const> outputs, Stream stream) {
  enqueue(store_.stages().back(), outputs, stream);
}

void Pipeline::enqueue(const Stage& stage, std::span<std::byte* const> outputs, Stream stream) {
  next_->use_arena(arena_);
  if (std::ranges::find(unreported_, next_) == unreported_.end()) unreported_.push_back(next_);
  if (stage.sizes.empty()) return next_->enqueue(next_inputs_, outputs, sizes(), stream);

  const int64_t bytes = byte_size(DType::Int64, std::ssize(stage.sizes));
  std::byte* const on_host = inbox_.on_host(bytes, stream);
  gathered_outputs_.assign(outputs.begin(), outputs.end());
  gathered_outputs_.push_back(inbox_.on_device(bytes, stream));
  next_->enqueue(next_inputs_, gathered_outputs_, sizes(), stream);
  device_.copy(on_host, gathered_outputs_.back(), bytes, stream);
  arrived_sizes_ = reinterpret_cast<const int64_t*>(on_host);
}

void Pipeline::read_sizes(const Stage& stage) { stage.bind({arrived_sizes_, stage.sizes.size()}, found_sizes_); }

void Pipeline::report_faults() {
  // All are asked, so that none keeps a fault for the next request.
  std::exception_ptr first;
  for (Execution* execution : unreported_)
    if (const std::exception_ptr fault = execution->take_fault(); !first) first = fault;
  unreported_.clear();
  if (first) std::rethrow_exception(first);
}

}  // namespace eaves::api
