#include "backends/cuda/driver/stamps.h"

#include <algorithm>

namespace eaves::cuda {
namespace {

/// A kernel has 32 cache lines. Each begins with the latest end of some blocks, and the first also has the start.
constexpr size_t kWords = size_t{32} * 16;
constexpr size_t kStartWord = 1;
constexpr size_t kBytes = kWords * sizeof(uint64_t);

CUresult release(std::byte* memory) { return driver().free(reinterpret_cast<CUdeviceptr>(memory)); }

}  // namespace

Stamps::Stamps(CUcontext context, size_t kernels) : context_(context), kernels_(kernels) {
  const ContextScope scope(context);
  CUdeviceptr address = 0;
  check(driver().allocate(&address, kernels * kBytes), "allocate memory for a trace");
  memory_ = owned(reinterpret_cast<std::byte*>(address), release, context);  // NOLINT(performance-no-int-to-ptr)
  check(driver().fill(address, 0, kernels * kBytes, nullptr), "clear a trace");
  check(driver().synchronize_stream(nullptr), "clear a trace");
}

CUdeviceptr Stamps::address_of(size_t kernel) const {
  return reinterpret_cast<CUdeviceptr>(memory_.get()) + kernel * kBytes;
}

std::vector<Span> Stamps::read(CUstream stream) const {
  const ContextScope scope(context_);
  std::vector<int64_t> words(kernels_ * kWords);
  check(driver().copy(reinterpret_cast<CUdeviceptr>(words.data()), address_of(0), kernels_ * kBytes, stream),
        "read a trace");
  check(driver().synchronize_stream(stream), "read a trace");

  // A double cannot hold the clock's own nanoseconds.
  const auto microseconds = [origin = std::ranges::max(words)](int64_t stamp) {
    return 1e-3 * static_cast<double>(stamp - origin);
  };
  std::vector<Span> spans;
  for (size_t kernel = 0; kernel < kernels_; ++kernel) {
    const std::span own = std::span(words).subspan(kernel * kWords, kWords);
    if (own[kStartWord] != 0) {
      spans.push_back({microseconds(own[kStartWord]), microseconds(std::ranges::max(own))});
    } else {  // It opened no scope, so its time goes to whatever follows it.
      const double before_us = spans.empty() ? 0 : spans.back().end_us;
      spans.push_back({before_us, before_us});
    }
  }
  return spans;
}

}  // namespace eaves::cuda
