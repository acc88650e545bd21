// NVRTC, loaded at run time.
#include <nvrtc.h>

#include <cstdlib>

#include "backends/cuda/driver/shared_library.h"
#include "backends/cuda/kernel_files.h"
#include "backends/cuda/toolkit.h"
#include "base/fail.h"

namespace eaves::cuda {
namespace {

struct Nvrtc {
  decltype(&nvrtcVersion) version;
  decltype(&nvrtcGetErrorString) error_string;
  decltype(&nvrtcCreateProgram) create;
  decltype(&nvrtcDestroyProgram) destroy;
  decltype(&nvrtcCompileProgram) compile;
  decltype(&nvrtcGetProgramLogSize) log_size;
  decltype(&nvrtcGetProgramLog) log;
  decltype(&nvrtcGetCUBINSize) code_size;
  decltype(&nvrtcGetCUBIN) code;
};

void* open_nvrtc() {
  std::vector<std::string> folders = {"", "/usr/local/cuda/lib64/"};
  if (const char* home = std::getenv("CUDA_HOME")) folders.insert(folders.begin(), text("{}/lib64/", home));
  for (const std::string& folder : folders)
    for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2", "libnvrtc.so"})
      if (void* library = dlopen((folder + name).c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
  return nullptr;
}

const Nvrtc& nvrtc() {
  static const Nvrtc api = [] {
    Nvrtc loaded{};
    void* library = open_nvrtc();
    if (library == nullptr || !find_symbol(library, "nvrtcVersion", loaded.version) ||
        !find_symbol(library, "nvrtcGetErrorString", loaded.error_string) ||
        !find_symbol(library, "nvrtcCreateProgram", loaded.create) ||
        !find_symbol(library, "nvrtcDestroyProgram", loaded.destroy) ||
        !find_symbol(library, "nvrtcCompileProgram", loaded.compile) ||
        !find_symbol(library, "nvrtcGetProgramLogSize", loaded.log_size) ||
        !find_symbol(library, "nvrtcGetProgramLog", loaded.log) ||
        !find_symbol(library, "nvrtcGetCUBINSize", loaded.code_size) ||
        !find_symbol(library, "nvrtcGetCUBIN", loaded.code))
      fail(ErrorKind::Resource,
           "building for a GPU needs NVRTC (libnvrtc.so, CUDA 11.2 or later), which was not found; install the CUDA "
           "toolkit and set CUDA_HOME or LD_LIBRARY_PATH, or use --device cpu");
    return loaded;
  }();
  return api;
}

void check(nvrtcResult result) {
  if (result != NVRTC_SUCCESS) fail(ErrorKind::Internal, "NVRTC failed: {}", nvrtc().error_string(result));
}

std::vector<std::string> options_for(const Gpu& gpu) {
  return {text("--gpu-architecture=sm_{}{}", gpu.architecture, gpu.has_wgmma() ? "a" : ""),
          gpu.has_wgmma() ? "--std=c++17" : "--std=c++14", "--device-as-default-execution-space", "--disable-warnings"};
}

}  // namespace

std::string describe_compiler(const Gpu& gpu) {
  int major = 0;
  int minor = 0;
  check(nvrtc().version(&major, &minor));
  return text("NVRTC {}.{} {}", major, minor, join(options_for(gpu), " "));
}

Tensor compile_kernel(const std::string& source, const Gpu& gpu) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const KernelFile& file : kernel_files()) {
    names.push_back(file.name);
    texts.push_back(file.text);
  }
  nvrtcProgram created = nullptr;
  check(nvrtc().create(&created, source.c_str(), "generated.cu", static_cast<int>(names.size()), texts.data(),
                       names.data()));
  const std::shared_ptr<_nvrtcProgram> program(created, [](nvrtcProgram done) { nvrtc().destroy(&done); });

  const std::vector<std::string> options = options_for(gpu);
  std::vector<const char*> arguments;
  arguments.reserve(options.size());
  for (const std::string& option : options) arguments.push_back(option.c_str());
  size_t size = 0;
  if (nvrtc().compile(program.get(), static_cast<int>(arguments.size()), arguments.data()) != NVRTC_SUCCESS) {
    check(nvrtc().log_size(program.get(), &size));
    std::string log(size, '\0');
    check(nvrtc().log(program.get(), log.data()));
    fail(ErrorKind::Internal, "a kernel does not compile:\n{}", log.c_str());
  }
  check(nvrtc().code_size(program.get(), &size));
  Tensor code(DType::UInt8, {static_cast<int64_t>(size)});
  check(nvrtc().code(program.get(), code.mutable_data<char>()));
  return code;
}

}  // namespace eaves::cuda
