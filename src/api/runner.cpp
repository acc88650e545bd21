#include "api/runner.h"

#include <algorithm>
#include <utility>

#include "base/elements.h"
#include "base/fail.h"
#include "base/math.h"
#include "base/parallel.h"

namespace eaves::api {
namespace {

bool is_aligned(const void* address) { return reinterpret_cast<uintptr_t>(address) % kBufferAlignment == 0; }

/// One processor copies more slowly than the bus to a GPU does, but waking others pays only for a large tensor.
void copy_on_host(std::byte* to, const std::byte* from, int64_t bytes) {
  constexpr int64_t kPiece = 1 << 20;
  parallel_for(ceil_div(bytes, kPiece), [&](int64_t piece) {
    const int64_t start = piece * kPiece;
    std::copy_n(from + start, std::min(kPiece, bytes - start), to + start);
  });
}

}  // namespace

Runner::Runner(PlanStore& store)
    : store_(store),
      graph_(store.network().graph),
      signature_(graph_),
      device_(*store.machine().first_device()),
      addresses_(graph_.inputs().size() + graph_.outputs().size()) {}

std::vector<Dims> Runner::output_shapes(const std::vector<Dims>& input_shapes) const {
  const Bindings sizes = signature_.bind(input_shapes);
  store_.check(sizes);
  return signature_.output_shapes(sizes);
}

template <class ShapeOf>
void Runner::adopt_shapes(const ShapeOf& shape_of_input) {
  const size_t count = graph_.inputs().size();
  bool unchanged = request_.slot != nullptr;
  for (size_t i = 0; i < count && unchanged; ++i) unchanged = shape_of_input(i) == request_.shapes[i];
  if (unchanged) return;

  std::vector<Dims> shapes;
  for (size_t i = 0; i < count; ++i) shapes.push_back(shape_of_input(i));
  derive_request(std::move(shapes));
}

void Runner::derive_request(std::vector<Dims> input_shapes) {
  Request request{.sizes = signature_.bind(input_shapes), .shapes = std::move(input_shapes)};
  store_.check(request.sizes);
  for (Dims& shape : signature_.output_shapes(request.sizes)) request.shapes.push_back(std::move(shape));

  const auto add_bytes = [&](const Value& value) {
    request.bytes.push_back(byte_size(value.dtype(), element_count(request.shapes[request.bytes.size()])));
  };
  for (const Value* input : graph_.inputs()) add_bytes(*input);
  for (const Graph::Output& output : graph_.outputs()) add_bytes(*output.value);

  const std::shared_ptr<const LoadedPlan> plan = store_.plan_for(request.sizes);
  request.slot = &slots_.try_emplace(plan.get(), plan).first->second;
  request_ = std::move(request);
}

void Runner::enqueue(const std::vector<TensorView>& inputs, const std::vector<TensorView>& outputs, Stream stream) {
  signature_.check_input_count(inputs.size());
  signature_.check_output_count(outputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    signature_.check_input_type(i, inputs[i].dtype);
    addresses_[i] = static_cast<std::byte*>(inputs[i].data);
  }
  adopt_shapes([&](size_t i) -> const Dims& { return inputs[i].shape; });
  for (size_t i = 0; i < outputs.size(); ++i) {
    const size_t port = inputs.size() + i;
    signature_.check_output_type(i, outputs[i].dtype);
    if (outputs[i].shape != request_.shapes[port])
      fail(ErrorKind::BadInput, "{} has the shape {} for these inputs, but its buffer has {}; ask output_shapes()",
           describe_port(port), to_string(request_.shapes[port]), to_string(outputs[i].shape));
    addresses_[port] = static_cast<std::byte*>(outputs[i].data);
  }
  check_addresses();
  launch(stream);
}

void Runner::check_addresses() const {
  const auto begin = [&](size_t port) { return reinterpret_cast<uintptr_t>(addresses_[port]); };
  const auto end = [&](size_t port) { return begin(port) + request_.bytes[port]; };
  for (size_t port = 0; port < addresses_.size(); ++port) {
    if (request_.bytes[port] == 0) continue;
    if (addresses_[port] == nullptr) fail(ErrorKind::Usage, "{} has a null pointer for its data", describe_port(port));
    if (!is_aligned(addresses_[port]))
      fail(ErrorKind::Usage, "{} is at an address that is not a multiple of {}; copy it to one that is",
           describe_port(port), kBufferAlignment);
    if (port < graph_.inputs().size()) continue;
    for (size_t other = 0; other < port; ++other)
      if (std::max(begin(port), begin(other)) < std::min(end(port), end(other)))
        fail(ErrorKind::Usage, "{} overlaps {}; give each output memory of its own", describe_port(port),
             describe_port(other));
  }
}

std::string Runner::describe_port(size_t port) const {
  const size_t inputs = graph_.inputs().size();
  return port < inputs ? text("input '{}'", graph_.inputs()[port]->name)
                       : text("output '{}'", graph_.outputs()[port - inputs].name);
}

void Runner::launch(Stream stream) {
  note_use_of(stream);
  request_.slot->may_have_faults = true;
  const std::span<std::byte* const> addresses = addresses_;
  const size_t inputs = graph_.inputs().size();
  request_.slot->execution.enqueue(addresses.first(inputs), addresses.subspan(inputs), request_.sizes, stream);
}

void Runner::note_use_of(Stream stream) {
  if (std::ranges::find(busy_streams_, stream) == busy_streams_.end()) busy_streams_.push_back(stream);
}

void Runner::enqueue_copy(void* to, const void* from, size_t bytes, Stream stream) {
  if (bytes == 0) return;
  if (to == nullptr || from == nullptr) fail(ErrorKind::Usage, "a copy of {} bytes is given a null pointer", bytes);
  note_use_of(stream);
  device_.copy(to, from, static_cast<int64_t>(bytes), stream);
}

void Runner::wait() {
  while (!busy_streams_.empty()) {
    Stream stream = busy_streams_.back();
    busy_streams_.pop_back();
    device_.synchronize(stream);
  }
  for (auto& [plan, slot] : slots_)
    if (std::exchange(slot.may_have_faults, false)) slot.execution.report_faults();
}

NamedTensors Runner::run(const NamedTensors& inputs) {
  const std::vector<const Tensor*> ordered = signature_.order(inputs);
  adopt_shapes([&](size_t i) -> const Dims& { return ordered[i]->shape(); });
  wait();

  std::vector<Tensor> outputs;
  for (const Graph::Output& output : graph_.outputs())
    outputs.emplace_back(output.value->dtype(), request_.shapes[ordered.size() + outputs.size()]);
  try {
    device_.is_host() ? run_in_place(ordered, outputs) : run_through_mirrors(ordered, outputs);
  } catch (...) {
    wait();  // Leaves nothing in flight. A fault that it finds came first, and so takes precedence.
    throw;
  }

  NamedTensors named;
  for (size_t i = 0; i < outputs.size(); ++i) named.emplace(graph_.outputs()[i].name, std::move(outputs[i]));
  return named;
}

void Runner::run_in_place(std::span<const Tensor* const> inputs, std::span<Tensor> outputs) {
  std::vector<Tensor> aligned;
  for (size_t i = 0; i < inputs.size(); ++i) {
    aligned.push_back(is_aligned(inputs[i]->data()) ? *inputs[i] : inputs[i]->clone());
    addresses_[i] = const_cast<std::byte*>(aligned[i].data());  // No step writes to an input.
  }
  for (size_t i = 0; i < outputs.size(); ++i) addresses_[inputs.size() + i] = outputs[i].mutable_data();
  launch(nullptr);
  wait();
}

void Runner::run_through_mirrors(std::span<const Tensor* const> inputs, std::span<Tensor> outputs) {
  constexpr int64_t kTransfer = 4 << 20;  // The next piece is staged while this one crosses the bus.
  if (own_stream_ == nullptr) own_stream_ = device_.create_stream();
  Stream stream = own_stream_.get();
  const std::span<const Mirror> all = mirrors();
  for (size_t port = 0; port < all.size(); ++port) addresses_[port] = all[port].device.get();

  for (size_t port = 0; port < inputs.size(); ++port) {
    for (int64_t start = 0; start < request_.bytes[port]; start += kTransfer) {
      const int64_t bytes = std::min(kTransfer, request_.bytes[port] - start);
      copy_on_host(all[port].staging.get() + start, inputs[port]->data() + start, bytes);
      enqueue_copy(addresses_[port] + start, all[port].staging.get() + start, bytes, stream);
    }
  }
  launch(stream);
  for (size_t port = inputs.size(); port < all.size(); ++port)
    enqueue_copy(all[port].staging.get(), addresses_[port], request_.bytes[port], stream);
  wait();
  for (size_t port = inputs.size(); port < all.size(); ++port)
    copy_on_host(outputs[port - inputs.size()].mutable_data(), all[port].staging.get(), request_.bytes[port]);
}

std::span<const Runner::Mirror> Runner::mirrors() {
  Slot& slot = *request_.slot;
  const size_t inputs = slot.plan.inputs.size();
  for (size_t port = slot.mirrors.size(); port < addresses_.size(); ++port) {
    const View& view = (port < inputs ? slot.plan.inputs[port] : slot.plan.outputs[port - inputs]).view;
    const int64_t largest = std::max<int64_t>(slot.plan.buffers[view.buffer].bytes, 1);
    Memory on_device = device_.allocate(largest);
    slot.mirrors.push_back({std::move(on_device), device_.allocate_staging(largest)});
  }
  return slot.mirrors;
}

}  // namespace eaves::api
