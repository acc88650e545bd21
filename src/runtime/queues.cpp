#include "runtime/queues.h"

#include "base/elements.h"

namespace eaves {
namespace {

constexpr int64_t kScalarBytes = sizeof(int64_t);

}  // namespace

Queues::Queues(const Devices& devices, Tracer* tracer)
    : devices_(devices), tracer_(tracer), own_streams_(devices.size()), mailboxes_(devices.size()) {
  for (size_t i = 1; i < devices.size(); ++i) own_streams_[i] = devices[i]->create_stream();
}

void Queues::begin(Stream stream) {
  end();  // The last request may have failed half way.
  callers_stream_ = stream;
}

Stream Queues::turn_to(int device) {
  const auto stream_of = [&](int index) { return index == 0 ? callers_stream_ : own_streams_[index].get(); };
  if (device != busy_) devices_[busy_]->synchronize(stream_of(busy_));
  busy_ = device;
  return stream_of(device);
}

void Queues::copy(Place to, Place from, int64_t bytes) {
  if (bytes == 0) return;
  const int mover = device(to.device).is_host() ? from.device : to.device;
  device(mover).copy(to.address, from.address, bytes, turn_to(mover));
}

int64_t Queues::read(Place from, DType dtype) {
  std::byte* inbox = mailbox(from.device);
  Stream stream = turn_to(from.device);
  device(from.device).copy(inbox, from.address, byte_size(dtype, 1), stream);
  device(from.device).synchronize(stream);
  return read_integer(dtype, inbox, 0);
}

void Queues::write(Place to, int64_t value) {
  std::byte* outbox = mailbox(to.device) + kScalarBytes;
  write_integer(DType::Int64, outbox, 0, value);
  device(to.device).copy(to.address, outbox, kScalarBytes, turn_to(to.device));
}

std::byte* Queues::mailbox(int device) {
  if (mailboxes_[device] == nullptr) mailboxes_[device] = devices_[device]->allocate_staging(2 * kScalarBytes);
  return mailboxes_[device].get();
}

}  // namespace eaves
