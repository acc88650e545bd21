#include "builder/trials/workbench.h"

#include <algorithm>
#include <utility>

namespace eaves::builder {
namespace {

constexpr double kSpinUpMicroseconds = 30'000;
constexpr int kMostSpins = 300;
/// Work this long hides the cost of launching it and the noise of the clock, so one more run settles its time.
constexpr double kLongMicroseconds = 4000;
constexpr int kRounds = 3;
constexpr int kEnqueuesPerRound = 3;

}  // namespace

Workbench::Workbench(std::shared_ptr<Device> device) : device_(std::move(device)), stream_(device_->create_stream()) {}

std::byte* Workbench::scratch(int64_t bytes) { return reserve(scratch_, bytes, &Device::allocate); }
std::byte* Workbench::staging(int64_t bytes) { return reserve(staging_, bytes, &Device::allocate_staging); }

std::byte* Workbench::reserve(Pool& pool, int64_t bytes, Memory (Device::*allocate)(int64_t)) {
  if (bytes > pool.bytes) {
    pool = {};  // The old and the new need not fit side by side.
    pool = {((*device_).*allocate)(bytes), bytes};
  }
  return pool.memory.get();
}

void Workbench::tile(std::byte* to, int64_t bytes, const Tensor& pattern) {
  int64_t filled = std::min(bytes, static_cast<int64_t>(pattern.byte_size()));
  device_->copy(to, pattern.data(), filled, stream());
  for (; filled < bytes; filled *= 2) device_->copy(to + filled, to, std::min(filled, bytes - filled), stream());
}

double Workbench::time(const std::function<void()>& enqueue) {
  const auto mean_of = [&](int count) {
    return device_->time(stream(), [&] {
      for (int i = 0; i < count; ++i) enqueue();
    }) / count;
  };
  mean_of(1);  // The first run also sets the work up.
  double best = mean_of(1);
  if (!std::exchange(is_warm_, true))
    best = mean_of(static_cast<int>(std::clamp<double>(kSpinUpMicroseconds / std::max(best, 1.0), 1, kMostSpins)));
  if (best > kLongMicroseconds) return best;

  best = mean_of(kEnqueuesPerRound);
  for (int round = 1; round < kRounds; ++round) best = std::min(best, mean_of(kEnqueuesPerRound));
  return best;
}

}  // namespace eaves::builder
