#include "backends/cuda/survey.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "backends/cuda/driver/driver.h"
#include "base/text.h"

namespace eaves::cuda {
namespace {

template <class Function>
std::string file_of(Function* function) {
  Dl_info info{};
  if (dladdr(reinterpret_cast<void*>(function), &info) == 0) return "";
  std::error_code ignored;
  return std::filesystem::canonical(info.dli_fname, ignored).string();
}

void add_gpus(System& system) {
  int version = 0, count = 0;
  check(driver().version(&version), "query the driver");
  system.libraries.push_back(
      {"CUDA driver", text("{}.{}", version / 1000, version % 1000 / 10), file_of(driver().version)});
  check(driver().device_count(&count), "count the GPUs");
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    CUdevice device = 0;
    std::array<char, 256> name{};
    int major = 0, minor = 0;
    check(driver().device(&device, ordinal), "query the GPU");
    check(driver().device_name(name.data(), name.size() - 1, device), "query the GPU");
    check(driver().device_attribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device), "query the GPU");
    check(driver().device_attribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device), "query the GPU");
    system.devices.push_back({text("cuda:{}", ordinal), text("{} (sm_{}{})", name.data(), major, minor)});
  }
}

/// All of them, since each GPU takes the first that knows it.
void add_compilers(System& system) {
  for (const std::string& path : library_paths(kNvrtcNames)) {
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    int (*version)(int*, int*) = nullptr;
    int major = 0, minor = 0;
    if (library == nullptr || !find_symbol(library, "nvrtcVersion", version) || version(&major, &minor) != 0) continue;
    if (const std::string file = file_of(version);
        std::ranges::count(system.libraries, file, &System::Library::path) == 0)
      system.libraries.push_back({"NVRTC", text("{}.{}", major, minor), file});
  }
}

void add_library(System& system, const char* name, std::span<const char* const> files, const char* symbol) {
  size_t (*version)() = nullptr;
  if (void* library = open_first(files); library == nullptr || !find_symbol(library, symbol, version)) return;
  const size_t number = version();
  const size_t major = number < 10'000 ? 1000 : 10'000;  // cuDNN 8 has one digit for the minor release.
  system.libraries.push_back(
      {name, text("{}.{}.{}", number / major, number % major / 100, number % 100), file_of(version)});
}

}  // namespace

void survey(System& system) {
  if (driver().problem.empty()) add_gpus(system);
  add_compilers(system);
  add_library(system, "cuDNN", kCudnnNames, "cudnnGetVersion");
  add_library(system, "cuBLASLt", kCublasLtNames, "cublasLtGetVersion");
}

}  // namespace eaves::cuda
