#include <array>
#include <mutex>

#include "backends/cuda/cuda_backend.h"
#include "backends/cuda/driver/event.h"
#include "backends/cuda/driver/graph_executable.h"
#include "backends/cuda/toolkit.h"
#include "base/fail.h"

namespace eaves::cuda {
namespace {

Gpu query_gpu(CUdevice device) {
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    check(driver().device_attribute(&value, which, device), "query the GPU");
    return value;
  };
  std::array<char, 256> name{};
  check(driver().device_name(name.data(), name.size() - 1, device), "query the GPU");
  const double transfers_per_us = 2e-3 * attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
  int version = 0;
  check(driver().version(&version), "query the driver");
  return {
      .name = name.data(),
      .architecture = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                      attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
      .processors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      .shared_bytes = std::max(attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK),
                               attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)),
      .clock_mhz = 1e-3 * attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
      .memory_bytes_per_us =
          std::max(1e4, transfers_per_us * attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8),
      .cache_bytes = attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE),
      .ordinal = device,
      .driver_major = version / 1000,
  };
}

Gpu as_asked_for(const Gpu& gpu) {
  const char* older = std::getenv("EAVES_CUDA_ARCH");
  if (older == nullptr || *older == '\0') return gpu;
  try {
    return gpu.posing_as(Gpu::described(older));
  } catch (const Error& error) {
    fail(error.kind(), "EAVES_CUDA_ARCH: {}", error.what());
  }
}

CUdeviceptr device_address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

CUresult free_device_memory(std::byte* memory) { return driver().free(device_address(memory)); }
CUresult free_host_memory(std::byte* memory) { return driver().free_host(memory); }

class CudaDevice final : public Device {
 public:
  CudaDevice(CUcontext context, CUdevice device)
      : context_(context), gpu_(as_asked_for(query_gpu(device))), info_(gpu_.info()), libraries_(context) {}

  CUcontext context() const { return context_; }
  const Gpu& gpu() const { return gpu_; }
  Libraries& libraries() { return libraries_; }
  const DeviceInfo& info() const override { return info_; }
  bool is_host() const override { return false; }

  Memory allocate(int64_t bytes) override {
    const ContextScope scope(context_);
    CUdeviceptr address = 0;
    const CUresult result = driver().allocate(&address, std::max<int64_t>(bytes, 1));
    if (size_t free = 0, total = 0;
        result == CUDA_ERROR_OUT_OF_MEMORY && driver().memory_info(&free, &total) == CUDA_SUCCESS)
      fail(ErrorKind::Resource,
           "too little GPU memory: {} more is needed, and the {} has {} free of {}; use a smaller batch or shape, or "
           "--precision fp16, or stop what else uses the GPU",
           describe_bytes(bytes), gpu_.name, describe_bytes(static_cast<int64_t>(free)),
           describe_bytes(static_cast<int64_t>(total)));
    check(result, "allocate memory");
    return owned(reinterpret_cast<std::byte*>(address), free_device_memory,
                 context_);  // NOLINT(performance-no-int-to-ptr)
  }

  Memory allocate_staging(int64_t bytes) override {
    const ContextScope scope(context_);
    void* memory = nullptr;
    check(driver().allocate_host(&memory, std::max<int64_t>(bytes, 1), CU_MEMHOSTALLOC_DEVICEMAP), "pin host memory");
    return owned(static_cast<std::byte*>(memory), free_host_memory, context_);
  }

  bool is_staged(const void* memory) override {
    const ContextScope scope(context_);
    CUpointer_attribute question = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 0;  // It stays so for memory that the driver does not know.
    void* answer = &type;
    check(driver().pointer_attributes(1, &question, &answer, device_address(memory)), "query an address");
    return type == CU_MEMORYTYPE_HOST;
  }

  void copy(void* to, const void* from, int64_t bytes, Stream stream) override {
    const ContextScope scope(context_);
    if (bytes > 0)
      check(driver().copy(device_address(to), device_address(from), bytes, static_cast<CUstream>(stream)),
            "copy memory");
  }

  void copy_rows(std::byte* to, const std::byte* from, const Rows& rows, Stream stream) override {
    const ContextScope scope(context_);
    const CUDA_MEMCPY2D request{.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                                .srcDevice = device_address(from),
                                .srcPitch = static_cast<size_t>(rows.pitch),
                                .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                                .dstDevice = device_address(to),
                                .dstPitch = static_cast<size_t>(rows.bytes),
                                .WidthInBytes = static_cast<size_t>(rows.bytes),
                                .Height = static_cast<size_t>(rows.count)};
    const CUresult result = driver().copy_rows(&request, static_cast<CUstream>(stream));
    // The driver may refuse a pitch that is not of its own choosing.
    if (result == CUDA_ERROR_INVALID_VALUE) return Device::copy_rows(to, from, rows, stream);
    check(result, "copy memory");
  }

  void fill(void* to, uint8_t byte, int64_t bytes, Stream stream) override {
    const ContextScope scope(context_);
    if (bytes > 0) check(driver().fill(device_address(to), byte, bytes, static_cast<CUstream>(stream)), "fill memory");
  }

  std::shared_ptr<void> create_stream() override {
    const ContextScope scope(context_);
    CUstream stream = nullptr;
    check(driver().create_stream(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
    return owned(stream, driver().destroy_stream, context_);
  }

  void synchronize(Stream stream) override {
    const ContextScope scope(context_);
    if (is_capturing(static_cast<CUstream>(stream)))
      fail(ErrorKind::Usage,
           "a stream that is being captured cannot be waited for; call wait() after the capture, and run outside it an "
           "engine whose requests need the host");
    check(driver().synchronize_stream(static_cast<CUstream>(stream)), "finish its work");
  }

  double time(Stream stream, const std::function<void()>& work) override {
    const ContextScope scope(context_);
    const auto start = make_event(context_), end = make_event(context_);
    start->record(stream);
    work();
    end->record(stream);
    return end->microseconds_since(*start);
  }

  std::shared_ptr<const Module> load(const Tensor& code) override {
    const ContextScope scope(context_);
    CUmodule module = nullptr;
    check(driver().load_module(&module, code.data()), "load a kernel");
    return std::make_shared<CudaModule>(owned(module, driver().unload_module, context_));
  }

  std::unique_ptr<Executable> prepare(std::span<const Step> steps, size_t first, size_t count,
                                      std::span<const std::shared_ptr<const Module>> modules) override {
    return make_graph_executable(context_, gpu_, steps.subspan(first, count), first, modules, take_status_word(),
                                 libraries_);
  }

 private:
  /// Pinning memory takes a millisecond, and tuning prepares thousands of executables: so they share pages.
  std::shared_ptr<uint32_t> take_status_word() {
    constexpr int64_t kWordsInPage = 1024;
    const std::scoped_lock lock(status_mutex_);
    if (status_words_taken_ % kWordsInPage == 0) status_page_ = allocate_staging(kWordsInPage * sizeof(uint32_t));
    return {status_page_,
            new (status_page_.get() + status_words_taken_++ % kWordsInPage * sizeof(uint32_t)) uint32_t{0}};
  }

  CUcontext context_;
  Gpu gpu_;
  DeviceInfo info_;
  Libraries libraries_;
  std::mutex status_mutex_;
  Memory status_page_;
  int64_t status_words_taken_ = 0;
};

}  // namespace

std::shared_ptr<Device> open_device(std::optional<int> ordinal) {
  if (const auto problem = why_unavailable())
    fail(ErrorKind::Resource, "no GPU can be used: {}; use --device cpu, or --target to build for a GPU elsewhere",
         *problem);

  CUcontext context = nullptr;
  CUdevice device = 0;
  check(driver().current_context(&context), "find the current context");
  if (context != nullptr) check(driver().context_device(&device), "find the current GPU");
  if (context != nullptr && !ordinal) return std::make_shared<CudaDevice>(context, device);

  int count = 0;
  check(driver().device_count(&count), "count the GPUs");
  if (ordinal.value_or(0) < 0 || ordinal.value_or(0) >= count)
    fail(ErrorKind::Resource, "there is no GPU cuda:{}; this machine has {}, counted from cuda:0", ordinal.value_or(0),
         count);
  CUdevice wanted = 0;
  check(driver().device(&wanted, ordinal.value_or(0)), "open the GPU");
  // The primary context is kept until the process ends, as CUDA's own runtime keeps it: a new one takes 0.3 s.
  if (context == nullptr || device != wanted) check(driver().retain_primary_context(&context, wanted), "open the GPU");
  return std::make_shared<CudaDevice>(context, wanted);
}

std::shared_ptr<Library> library_of(Device& device, std::string_view name) {
  return dynamic_cast<CudaDevice&>(device).libraries().find(name);
}

std::unique_ptr<Event> create_event(Device& device) { return make_event(dynamic_cast<CudaDevice&>(device).context()); }

const Gpu& gpu_of(const Device& device) { return dynamic_cast<const CudaDevice&>(device).gpu(); }

}  // namespace eaves::cuda
