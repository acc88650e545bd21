#pragma once

#include <dlfcn.h>

#include <array>
#include <cstdlib>
#include <span>
#include <string>
#include <vector>

namespace eaves::cuda {

/// Newest first. Each major release drops old GPUs, so several may be installed side by side.
inline constexpr std::array kNvrtcNames = {"libnvrtc.so.13",   "libnvrtc.so.12",   "libnvrtc.so.11.2",
                                           "libnvrtc.so.11.1", "libnvrtc.so.11.0", "libnvrtc.so.10.2",
                                           "libnvrtc.so"};
inline constexpr std::array kCudnnNames = {"libcudnn.so.9", "libcudnn.so.8"};
inline constexpr std::array kCublasLtNames = {"libcublasLt.so.13", "libcublasLt.so.12", "libcublasLt.so.11"};

/// Where to look for a library of the toolkit, in order: under CUDA_HOME, by the loader's own rules, in the usual
/// folder, and among NVIDIA's packages in the Python environment that eaves is installed in.
std::vector<std::string> library_paths(std::span<const char* const> names);

/// Null if there is none of these names. It stays loaded.
inline void* open_first(std::span<const char* const> names) {
  for (const std::string& path : library_paths(names))
    if (void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
  return nullptr;
}

/// Sets `function` from a library that dlopen returned. Returns whether the library has it.
template <class Function>
bool find_symbol(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  return function != nullptr;
}

}  // namespace eaves::cuda

// For lists of (member, symbol). The second makes a chain of conditions, which fills in `api` from `library`.
#define EAVES_DECLARE_FUNCTION(member, symbol) \
  decltype(&::symbol) member = nullptr;  // NOLINT(bugprone-macro-parentheses)
#define EAVES_FIND_FUNCTION(member, symbol) find_symbol(library, #symbol, api.member)&&
