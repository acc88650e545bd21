#include "backends/cuda/driver/kernel_call.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/elements.h"
#include "base/fail.h"
#include "plan/host_device.h"

namespace eaves::cuda {

KernelCall::KernelCall(const Step& step, std::shared_ptr<const Module> module, uint32_t* status)
    : step_(&step), launch_(Launch::from(step.parameters)), module_(std::move(module)), status_(status) {
  CUmodule handle = dynamic_cast<const CudaModule&>(*module_).handle.get();
  check(driver().module_function(&function_, handle, launch_.kernel.c_str()), "find a kernel");
  if (launch_.shared_bytes > 48 << 10)
    check(driver().set_function_attribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                          static_cast<int>(launch_.shared_bytes)),
          "give a kernel its shared memory");

  std::vector<const View*> operands;
  for (const auto* views : {&step.inputs, &step.outputs})
    for (const View& view : *views) operands.push_back(&view);
  for (const Launch& launch : launch_.parts.empty() ? std::span(&launch_, 1) : launch_.parts) {
    Part& part = parts_.emplace_back(Part{.launch = launch});
    if (launch.operands.empty()) part.operands = operands;
    for (const int64_t operand : launch.operands) part.operands.push_back(operands.at(operand));
    part.fields.resize(part.operands.size() + 3 + 2 * hints_.prefetches.size() + launch.sizes.size());
  }
  part_count_ = static_cast<uint32_t>(parts_.size());
}

bool KernelCall::bind(const Frame& frame) {
  bool changed = false;
  for (Part& part : parts_) changed |= bind(part, frame);
  return changed;
}

bool KernelCall::bind(Part& part, const Frame& frame) const {
  // A kernel with nothing to do still runs, because later steps are ordered through it.
  const auto blocks = static_cast<uint32_t>(std::max(evaluate(part.launch.blocks, frame.sizes), launch_.cluster));
  bool changed = std::exchange(part.blocks, blocks) != blocks;
  auto field = part.fields.begin();
  const auto set = [&](uint64_t value) { changed |= std::exchange(*field++, value) != value; };
  for (const View* view : part.operands) set(reinterpret_cast<uint64_t>(address_of(*view, frame)));
  set(reinterpret_cast<uint64_t>(status_));
  set(stamps_);
  for (const Prefetch& prefetch : hints_.prefetches) {
    set(prefetch.bytes > 0 ? reinterpret_cast<uint64_t>(frame.buffers[prefetch.buffer]) + prefetch.offset : 0);
    set(prefetch.bytes);
  }
  set(hints_.backwards ? 1 : 0);
  for (const Expr& size : part.launch.sizes) set(evaluate(size, frame.sizes));

  if (part.launch.tensor_map) {
    const CUtensorMap before = part.tensor_map;
    part.encode_tensor_map(*part.launch.tensor_map, frame.sizes);
    changed |= !std::ranges::equal(before.opaque, part.tensor_map.opaque);
  }
  return changed;
}

bool KernelCall::has_moved(std::span<std::byte* const> buffers, std::span<std::byte* const> before) const {
  const auto moved = [&](const View& view) { return buffers[view.buffer] != before[view.buffer]; };
  return std::ranges::any_of(step_->inputs, moved) || std::ranges::any_of(step_->outputs, moved);
}

CUDA_KERNEL_NODE_PARAMS KernelCall::node_parameters() {
  // The driver reads only as many of them as the kernel declares.
  arguments_.clear();
  uint32_t blocks = 0;
  for (Part& part : parts_) {
    arguments_.insert(arguments_.end(), {part.fields.data(), &part.tensor_map, &part.blocks});
    blocks += part.blocks;
  }
  arguments_.push_back(&part_count_);
  return {.func = function_,
          .gridDimX = blocks,
          .gridDimY = 1,
          .gridDimZ = 1,
          .blockDimX = static_cast<unsigned>(launch_.threads),
          .blockDimY = 1,
          .blockDimZ = 1,
          .sharedMemBytes = static_cast<unsigned>(launch_.shared_bytes),
          .kernelParams = arguments_.data()};
}

void KernelCall::Part::encode_tensor_map(const TensorMap& map, const Bindings& sizes) {
  constexpr size_t kMaxRank = 4;
  const size_t rank = map.sizes.size();
  ensure(rank <= kMaxRank && driver().encode_tiled != nullptr, "the driver can describe the tensor");
  std::array<cuuint64_t, kMaxRank> extents{};
  std::array<cuuint64_t, kMaxRank> strides{};
  std::array<cuuint32_t, kMaxRank> box{};
  std::array<cuuint32_t, kMaxRank> steps{1, 1, 1, 1};
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t extent = evaluate(map.sizes[axis], sizes);
    if (extent == 0) return;  // An empty tensor has no description, and the kernel no tile.
    extents[axis] = extent;
    if (axis > 0) strides[axis - 1] = evaluate(map.byte_strides[axis - 1], sizes);
  }
  std::ranges::copy(map.box, box.begin());
  std::ranges::copy(map.window_strides, steps.begin() + 1);

  const DType dtype = operands.at(map.input)->dtype;
  // As TFLOAT32 the copy rounds to nearest. The tensor cores would truncate, and that bias adds up over layers.
  const auto type = bit_width(dtype) == 8    ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                    : bit_width(dtype) == 16 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                             : CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
  const int64_t row_bytes = byte_size(dtype, box[0]);
  const auto swizzle = row_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                       : row_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                         : CU_TENSOR_MAP_SWIZZLE_32B;
  void* address = reinterpret_cast<void*>(fields[map.input]);  // NOLINT(performance-no-int-to-ptr)
  const auto corner = [](const Dims& xy) { return std::array{static_cast<int>(xy[0]), static_cast<int>(xy[1])}; };
  const CUresult result =
      map.is_im2col() ? driver().encode_im2col(&tensor_map, type, rank, address, extents.data(), strides.data(),
                                               corner(map.first_corner).data(), corner(map.last_corner).data(), box[0],
                                               box[1], steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                                               CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)
                      : driver().encode_tiled(&tensor_map, type, rank, address, extents.data(), strides.data(),
                                              box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                                              CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  check(result, "describe a tensor to the copy engine");
}

}  // namespace eaves::cuda
