#include "ops/host/strided.h"

#include <cstring>

#include "base/elements.h"
#include "ops/host/blocks.h"

namespace eaves::ops {
namespace {

template <class Word>
void copy_run(const std::byte* from, int64_t stride, int64_t count, std::byte* to) {
  constexpr int64_t kWidth = sizeof(Word);
  if (stride == 1) {
    std::memcpy(to, from, count * kWidth);
  } else if (stride == 0) {
    Word word;
    std::memcpy(&word, from, kWidth);
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * kWidth, &word, kWidth);
  } else {
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * kWidth, from + i * stride * kWidth, kWidth);
  }
}

auto* run_copier(int64_t width) {
  switch (width) {
    case 1: return &copy_run<uint8_t>;
    case 2: return &copy_run<uint16_t>;
    case 4: return &copy_run<uint32_t>;
    default: return &copy_run<uint64_t>;
  }
}

}  // namespace

Dims dense_strides(const Dims& shape) {
  Dims strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Strided::Strided(Tensor tensor, Dims shape, const Dims& strides, int64_t offset)
    : tensor_(std::move(tensor)), shape_(std::move(shape)), offset_(offset) {
  for (size_t axis = shape_.size(); axis-- > 0;) {
    if (shape_[axis] == 1) continue;
    if (!axes_.empty() && strides[axis] == axes_.back().size * axes_.back().stride)
      axes_.back().size *= shape_[axis];
    else
      axes_.push_back({shape_[axis], strides[axis]});
  }
  if (axes_.empty()) axes_.push_back({1, 1});
}

Strided Strided::broadcast(const Tensor& tensor, const Dims& shape) {
  Dims strides = dense_strides(tensor.shape());
  for (size_t axis = 0; axis < strides.size(); ++axis)
    if (tensor.shape()[axis] == 1) strides[axis] = 0;
  strides.insert(strides.begin(), shape.size() - strides.size(), 0);
  return {tensor, shape, strides};
}

void Strided::read(Range positions, std::byte* into) const {
  const int64_t width = byte_size(tensor_.dtype(), 1);
  const auto copy = run_copier(width);
  const Axis inner = axes_.front();
  for (int64_t position = positions.first; position < positions.end();) {
    int64_t offset = offset_;
    int64_t rest = position;
    for (const Axis& axis : axes_) {
      offset += rest % axis.size * axis.stride;
      rest /= axis.size;
    }
    const int64_t count = std::min(inner.size - position % inner.size, positions.end() - position);
    copy(tensor_.data() + offset * width, inner.stride, count, into);
    into += count * width;
    position += count;
  }
}

Tensor Strided::gathered() const {
  constexpr int64_t kBlock = 1 << 16;
  Tensor result(tensor_.dtype(), shape_);
  std::byte* const out = result.mutable_data();
  for_each_block(result.element_count(), kBlock,
                 [&] { return [&](Range block) { read(block, out + byte_size(tensor_.dtype(), block.first)); }; });
  return result;
}

}  // namespace eaves::ops
