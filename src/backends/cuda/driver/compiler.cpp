// NVRTC, loaded at run time.
#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "backends/cuda/driver/shared_library.h"
#include "backends/cuda/kernel_files.h"
#include "backends/cuda/toolkit.h"
#include "base/fail.h"

namespace eaves::cuda {
namespace {

struct Nvrtc {
  int major = 0, minor = 0;
  std::vector<int> architectures;

  decltype(&nvrtcGetErrorString) error_string = nullptr;
  decltype(&nvrtcCreateProgram) create = nullptr;
  decltype(&nvrtcDestroyProgram) destroy = nullptr;
  decltype(&nvrtcCompileProgram) compile = nullptr;

  /// The two functions that fetch a result.
  struct Result {
    nvrtcResult (*size)(nvrtcProgram, size_t*) = nullptr;
    nvrtcResult (*read)(nvrtcProgram, char*) = nullptr;
  };
  Result log, ptx;
  Result cubin;  ///< Null before CUDA 11.1.

  bool knows(int architecture) const { return std::ranges::count(architectures, architecture) > 0; }
  /// Otherwise it writes PTX, which the driver compiles when it loads it.
  bool writes_cubin_for(const Gpu& gpu) const { return cubin.read != nullptr && knows(gpu.native_architecture()); }
  bool serves(const Gpu& gpu) const {
    return knows(gpu.architecture) && (major >= 12 || !gpu.has_wgmma()) && major <= gpu.driver_major.value_or(major);
  }

  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS) fail(ErrorKind::Internal, "NVRTC failed: {}", error_string(result));
  }

  /// Text comes with its terminating zero.
  Tensor fetch(const Result& result, nvrtcProgram program) const {
    size_t size = 0;
    check(result.size(program, &size));
    Tensor bytes(DType::UInt8, {static_cast<int64_t>(size)});
    check(result.read(program, bytes.mutable_data<char>()));
    return bytes;
  }
};

std::vector<int> architectures_of(void* library, const Nvrtc& nvrtc) {
  nvrtcResult (*count_all)(int*) = nullptr;
  nvrtcResult (*list_all)(int*) = nullptr;
  int count = 0;
  if (find_symbol(library, "nvrtcGetNumSupportedArchs", count_all) &&
      find_symbol(library, "nvrtcGetSupportedArchs", list_all) && count_all(&count) == NVRTC_SUCCESS)
    if (std::vector<int> listed(count); list_all(listed.data()) == NVRTC_SUCCESS) return listed;

  // Releases before 11.2 cannot say.
  std::vector<int> known = {35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75};
  if (nvrtc.major >= 11) known.push_back(80);
  if (nvrtc.major >= 11 && nvrtc.minor >= 1) known.push_back(86);
  return known;
}

std::optional<Nvrtc> load_nvrtc(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return std::nullopt;
  Nvrtc nvrtc;
  const auto find_result = [&](const std::string& name, Nvrtc::Result& result) {
    return find_symbol(library, (name + "Size").c_str(), result.size) &&
           find_symbol(library, name.c_str(), result.read);
  };
  decltype(&nvrtcVersion) version = nullptr;
  if (!find_symbol(library, "nvrtcVersion", version) || version(&nvrtc.major, &nvrtc.minor) != NVRTC_SUCCESS ||
      !find_symbol(library, "nvrtcGetErrorString", nvrtc.error_string) ||
      !find_symbol(library, "nvrtcCreateProgram", nvrtc.create) ||
      !find_symbol(library, "nvrtcDestroyProgram", nvrtc.destroy) ||
      !find_symbol(library, "nvrtcCompileProgram", nvrtc.compile) || !find_result("nvrtcGetProgramLog", nvrtc.log) ||
      !find_result("nvrtcGetPTX", nvrtc.ptx))
    return std::nullopt;
  find_result("nvrtcGetCUBIN", nvrtc.cubin);
  nvrtc.architectures = architectures_of(library, nvrtc);
  return nvrtc;
}

Nvrtc find_nvrtc(const Gpu& gpu) {
  std::vector<std::string> unfit;
  for (const std::string& path : library_paths(kNvrtcNames)) {
    std::optional<Nvrtc> nvrtc = load_nvrtc(path);
    if (!nvrtc) continue;
    if (nvrtc->serves(gpu)) return *nvrtc;
    const std::string summary = text("{}.{} (sm_{} to sm_{})", nvrtc->major, nvrtc->minor, nvrtc->architectures.front(),
                                     nvrtc->architectures.back());
    if (std::ranges::count(unfit, summary) == 0) unfit.push_back(summary);
  }
  if (unfit.empty())
    fail(ErrorKind::Resource,
         "building for a GPU needs NVRTC (libnvrtc.so, CUDA 10.2 or later), which was not found; run `pip install "
         "eaves[cuda]`, or install the CUDA toolkit and set CUDA_HOME or LD_LIBRARY_PATH, or use --device cpu");
  fail(ErrorKind::Resource,
       "building for sm_{}{} needs an NVRTC that knows it{}, and this machine has only {}; install one, and set "
       "CUDA_HOME or LD_LIBRARY_PATH",
       gpu.architecture, gpu.has_wgmma() ? "a" : "",
       gpu.driver_major ? text(", from the driver's CUDA {} or an earlier one", *gpu.driver_major) : "",
       join(unfit, " and "));
}

const Nvrtc& nvrtc_for(const Gpu& gpu) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, std::optional<int>>, Nvrtc> chosen;
  const std::scoped_lock lock(mutex);
  const std::pair key(gpu.info().architecture, gpu.driver_major);
  const auto found = chosen.find(key);
  return found != chosen.end() ? found->second : chosen.emplace(key, find_nvrtc(gpu)).first->second;
}

std::vector<std::string> options_for(const Gpu& gpu, const Nvrtc& nvrtc) {
  const std::string target = nvrtc.writes_cubin_for(gpu)
                                 ? text("sm_{}{}", gpu.native_architecture(), gpu.has_wgmma() ? "a" : "")
                                 : text("compute_{}", gpu.architecture);
  return {"--gpu-architecture=" + target, gpu.has_wgmma() ? "--std=c++17" : "--std=c++14",
          "--device-as-default-execution-space", "--disable-warnings"};
}

/// A GPU that poses as an older one gets its own machine code, from the older one's branches of each kernel.
std::string preamble_for(const Gpu& gpu) {
  return gpu.is_posing() ? text("#undef __CUDA_ARCH__\n#define __CUDA_ARCH__ {}0\n", gpu.architecture) : "";
}

}  // namespace

std::string describe_compiler(const Gpu& gpu) {
  const Nvrtc& nvrtc = nvrtc_for(gpu);
  return text("NVRTC {}.{} {}{}", nvrtc.major, nvrtc.minor, join(options_for(gpu, nvrtc), " "), preamble_for(gpu));
}

Tensor compile_kernel(const std::string& source, const Gpu& gpu) {
  const Nvrtc& nvrtc = nvrtc_for(gpu);
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const KernelFile& file : kernel_files()) {
    names.push_back(file.name);
    texts.push_back(file.text);
  }
  nvrtcProgram created = nullptr;
  nvrtc.check(nvrtc.create(&created, (preamble_for(gpu) + source).c_str(), "generated.cu",
                           static_cast<int>(names.size()), texts.data(), names.data()));
  const std::shared_ptr<_nvrtcProgram> program(created, [&](nvrtcProgram done) { nvrtc.destroy(&done); });

  const std::vector<std::string> options = options_for(gpu, nvrtc);
  std::vector<const char*> arguments;
  arguments.reserve(options.size());
  for (const std::string& option : options) arguments.push_back(option.c_str());
  if (nvrtc.compile(program.get(), static_cast<int>(arguments.size()), arguments.data()) != NVRTC_SUCCESS)
    fail(ErrorKind::Internal, "a kernel does not compile:\n{}", nvrtc.fetch(nvrtc.log, program.get()).data<char>());
  return nvrtc.fetch(nvrtc.writes_cubin_for(gpu) ? nvrtc.cubin : nvrtc.ptx, program.get());
}

}  // namespace eaves::cuda
