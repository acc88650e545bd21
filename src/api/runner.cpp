#include "api/runner.h"

#include <algorithm>
#include <utility>

#include "api/gather.h"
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

Runner::Runner(PlanStore& store, Tracer* tracer)
    : store_(store),
      graph_(store.network().graph),
      input_count_(graph_.inputs().size()),
      signature_(graph_),
      device_(*store.machine().first_device()),
      pipeline_(store, tracer),
      shapes_(input_count_ + graph_.outputs().size()),
      bytes_(shapes_.size()),
      addresses_(shapes_.size()),
      given_(shapes_.size()),
      mirrors_(shapes_.size(), Mirror(device_)) {}

std::vector<Dims> Runner::output_shapes(const std::vector<Dims>& input_shapes) const {
  const Bindings sizes = signature_.bind(input_shapes);
  store_.check(sizes);
  std::vector<Dims> shapes = signature_.output_shapes(sizes);
  store_.check_conditions(sizes);
  return shapes;
}

template <class ShapeOf>
void Runner::adopt_shapes(const ShapeOf& shape_of_input) {
  has_results_ = false;
  for (size_t i = 0; i < input_count_ && is_prepared_; ++i) is_prepared_ = shape_of_input(i) == shapes_[i];
  if (is_prepared_) return;

  std::vector<Dims> shapes;
  for (size_t i = 0; i < input_count_; ++i) shapes.push_back(shape_of_input(i));
  prepare(std::move(shapes));
}

void Runner::prepare(std::vector<Dims> input_shapes) {
  Bindings sizes = signature_.bind(input_shapes);
  store_.check(sizes);
  size_t port = 0;
  for (Dims& shape : input_shapes) set_shape(port++, std::move(shape));
  if (!pipeline_.finds_sizes())
    for (Dims& shape : signature_.output_shapes(sizes)) set_shape(port++, std::move(shape));
  pipeline_.prepare(std::move(sizes));
  is_prepared_ = true;
}

void Runner::set_shape(size_t port, Dims shape) {
  const Value* value = port < input_count_ ? graph_.inputs()[port] : graph_.outputs()[port - input_count_].value;
  shapes_[port] = std::move(shape);
  bytes_[port] = awaits_count(port) ? pipeline_.output_bytes(port - input_count_)
                                    : byte_size(value->dtype(), element_count(shapes_[port]));
}

bool Runner::awaits_count(size_t port) const {
  return port >= input_count_ && std::ranges::count(shapes_[port], kSizeFromData) > 0;
}

void Runner::set_output_shapes() {
  size_t port = input_count_;
  for (Dims& shape : signature_.output_shapes(pipeline_.sizes())) set_shape(port++, std::move(shape));
}

void Runner::read_counts() {
  pipeline_.read_counts();
  set_output_shapes();
}

void Runner::start(Stream stream) {
  note_use_of(stream);
  pipeline_.start(std::span(addresses_).first(input_count_), stream);
  if (pipeline_.finds_sizes()) set_output_shapes();
}

void Runner::finish(Stream stream) { pipeline_.finish(std::span(addresses_).subspan(input_count_), stream); }

void Runner::enqueue(const std::vector<TensorView>& inputs, const std::vector<TensorView>& outputs, Stream stream) {
  signature_.check_input_count(inputs.size());
  signature_.check_output_count(outputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) signature_.check_input_type(i, inputs[i].dtype);
  for (size_t i = 0; i < outputs.size(); ++i)
    if (!takes_any_room_ || outputs[i].data != nullptr) signature_.check_output_type(i, outputs[i].dtype);
  adopt_shapes([&](size_t i) -> const Dims& { return inputs[i].shape; });

  for (size_t i = 0; i < inputs.size(); ++i) {
    addresses_[i] = place_input(i, inputs[i], stream);
    check_address(i);
  }
  start(stream);
  for (size_t i = 0; i < outputs.size(); ++i) {
    addresses_[input_count_ + i] = place_output(i, outputs[i], stream);
    check_address(input_count_ + i);
  }
  finish(stream);
  // The true elements come first, so a buffer that is short of the bound takes as many as it can.
  for (size_t port = input_count_; port < given_.size(); ++port) {
    const TensorView& given = given_[port];
    if (given.data == nullptr || given.data == addresses_[port]) continue;
    const int64_t room = byte_size(given.dtype, element_count(given.shape));
    enqueue_copy(given.data, addresses_[port], std::min(room, bytes_[port]), stream);
    addresses_[port] = static_cast<std::byte*>(given.data);
  }
  has_results_ = true;
}

std::byte* Runner::place_input(size_t input, const TensorView& given, Stream stream) {
  if (given.data == nullptr || (!given.on_host && is_dense(given))) return static_cast<std::byte*>(given.data);
  std::byte* const dense = mirrors_[input].on_device(pipeline_.input_capacity(input), stream);
  note_use_of(stream);
  gather(device_, dense, given, graph_.inputs()[input]->name, stream);
  return dense;
}

std::byte* Runner::place_output(size_t output, const TensorView& given, Stream stream) {
  const size_t port = input_count_ + output;
  if (!is_dense(given))
    fail(ErrorKind::BadInput, "{} is not contiguous in row-major order; give a buffer that is", describe_port(port));
  given_[port].data = nullptr;
  if (!takes_any_room_ && !signature_.depends_on_data(output)) {
    if (given.shape != shapes_[port])
      fail(ErrorKind::BadInput, "{} has the shape {} for these inputs, but its buffer has {}; ask output_shapes()",
           describe_port(port), to_string(shapes_[port]), to_string(given.shape));
    if (!given.on_host || given.data == nullptr) return static_cast<std::byte*>(given.data);
  }
  given_[port] = given;
  if (!awaits_count(port)) check_room(port);
  const bool has_room =
      given.data != nullptr && !given.on_host && byte_size(given.dtype, element_count(given.shape)) >= bytes_[port];
  return has_room ? static_cast<std::byte*>(given.data)
                  : mirrors_[port].on_device(pipeline_.output_capacity(output), stream);
}

void Runner::check_room(size_t port) const {
  const TensorView& given = given_[port];
  if (given.data != nullptr && element_count(given.shape) < element_count(shapes_[port]))
    fail(ErrorKind::BadInput,
         "{} has the shape {} for these inputs, but its buffer holds only {}; give a larger one, or none",
         describe_port(port), to_string(shapes_[port]), to_string(given.shape));
}

void Runner::check_address(size_t port) const {
  if (bytes_[port] == 0) return;
  if (addresses_[port] == nullptr) fail(ErrorKind::Usage, "{} has a null pointer for its data", describe_port(port));
  if (!is_aligned(addresses_[port]))
    fail(ErrorKind::Usage, "{} is at an address that is not a multiple of {}; copy it to one that is",
         describe_port(port), kBufferAlignment);
  if (port < input_count_) return;
  const auto begin = [&](size_t index) { return reinterpret_cast<uintptr_t>(addresses_[index]); };
  const auto end = [&](size_t index) { return begin(index) + bytes_[index]; };
  for (size_t other = 0; other < port; ++other)
    if (std::max(begin(port), begin(other)) < std::min(end(port), end(other)))
      fail(ErrorKind::Usage, "{} overlaps {}; give each output memory of its own", describe_port(port),
           describe_port(other));
}

std::string Runner::describe_port(size_t port) const {
  return port < input_count_ ? text("input '{}'", graph_.inputs()[port]->name)
                             : text("output '{}'", graph_.outputs()[port - input_count_].name);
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

void Runner::drain() {
  while (!busy_streams_.empty()) {
    Stream stream = busy_streams_.back();
    busy_streams_.pop_back();
    device_.synchronize(stream);
  }
  pipeline_.report_faults();
}

std::vector<TensorView> Runner::wait() {
  const bool had_results = std::exchange(has_results_, false);  // A failure leaves none.
  drain();
  if (!had_results) return {};
  if (pipeline_.has_counts()) read_counts();
  std::vector<TensorView> results;
  for (size_t port = input_count_; port < shapes_.size(); ++port) {
    check_room(port);
    results.push_back({.data = addresses_[port],
                       .dtype = graph_.outputs()[port - input_count_].value->dtype(),
                       .shape = shapes_[port],
                       .on_host = given_[port].data != nullptr && given_[port].on_host});
  }
  has_results_ = true;
  return results;
}

NamedTensors Runner::run(const NamedTensors& inputs) {
  const std::vector<const Tensor*> ordered = signature_.order(inputs);
  adopt_shapes([&](size_t i) -> const Dims& { return ordered[i]->shape(); });
  drain();

  std::vector<Tensor> outputs;
  try {
    outputs = device_.is_host() && !pipeline_.has_counts() ? run_in_place(ordered) : run_through_mirrors(ordered);
  } catch (...) {
    drain();  // Leaves nothing in flight. A fault that it finds came first, and so takes precedence.
    throw;
  }

  NamedTensors named;
  for (size_t i = 0; i < outputs.size(); ++i) named.emplace(graph_.outputs()[i].name, std::move(outputs[i]));
  return named;
}

std::vector<Tensor> Runner::allocate_outputs() const {
  std::vector<Tensor> outputs;
  for (const Graph::Output& output : graph_.outputs())
    outputs.emplace_back(output.value->dtype(), shapes_[input_count_ + outputs.size()]);
  return outputs;
}

std::vector<Tensor> Runner::run_in_place(std::span<const Tensor* const> inputs) {
  std::vector<Tensor> aligned;
  for (size_t i = 0; i < inputs.size(); ++i) {
    aligned.push_back(is_aligned(inputs[i]->data()) ? *inputs[i] : inputs[i]->clone());
    addresses_[i] = const_cast<std::byte*>(aligned[i].data());  // No step writes to an input.
  }
  start(nullptr);
  std::vector<Tensor> outputs = allocate_outputs();
  for (size_t i = 0; i < outputs.size(); ++i) addresses_[input_count_ + i] = outputs[i].mutable_data();
  finish(nullptr);
  drain();
  return outputs;
}

std::vector<Tensor> Runner::run_through_mirrors(std::span<const Tensor* const> inputs) {
  constexpr int64_t kTransfer = 4 << 20;  // The next piece is staged while this one crosses the bus.
  if (own_stream_ == nullptr) own_stream_ = device_.create_stream();
  Stream stream = own_stream_.get();
  std::vector<std::byte*> staging(shapes_.size());
  const auto place = [&](size_t port, int64_t capacity, bool needs_staging = true) {
    addresses_[port] = mirrors_[port].on_device(capacity, stream);
    if (needs_staging) staging[port] = mirrors_[port].on_host(capacity, stream);
  };

  for (size_t port = 0; port < input_count_; ++port) {
    const bool is_pinned = bytes_[port] > 0 && device_.is_staged(inputs[port]->data());
    place(port, pipeline_.input_capacity(port), !is_pinned);
    if (is_pinned) {
      enqueue_copy(addresses_[port], inputs[port]->data(), bytes_[port], stream);
      continue;
    }
    for (int64_t at = 0; at < bytes_[port]; at += kTransfer) {
      const int64_t bytes = std::min(kTransfer, bytes_[port] - at);
      copy_on_host(staging[port] + at, inputs[port]->data() + at, bytes);
      enqueue_copy(addresses_[port] + at, staging[port] + at, bytes, stream);
    }
  }
  start(stream);
  for (size_t port = input_count_; port < shapes_.size(); ++port)
    place(port, pipeline_.output_capacity(port - input_count_));
  finish(stream);
  if (pipeline_.has_counts()) {
    drain();
    read_counts();
  }
  for (size_t port = input_count_; port < shapes_.size(); ++port)
    enqueue_copy(staging[port], addresses_[port], bytes_[port], stream);

  std::vector<Tensor> outputs = allocate_outputs();
  drain();
  for (size_t port = input_count_; port < shapes_.size(); ++port)
    copy_on_host(outputs[port - input_count_].mutable_data(), staging[port], bytes_[port]);
  return outputs;
}

}  // namespace eaves::api
