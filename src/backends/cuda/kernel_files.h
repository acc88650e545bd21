#pragma once

#include <span>

namespace eaves::cuda {

struct KernelFile {
  const char* name;
  const char* text;
};

/// The files of kernels/, embedded at build time.
std::span<const KernelFile> kernel_files();

}  // namespace eaves::cuda
