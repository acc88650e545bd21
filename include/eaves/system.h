#pragma once

#include <string>
#include <vector>

#include "eaves/export.h"

namespace eaves {

/// What eaves finds on this machine.
struct System {
  struct Device {
    std::string name;         ///< What CommonOptions::device takes, such as "cuda:0".
    std::string description;  ///< Such as "NVIDIA H100 80GB HBM3 (sm_90)".
  };
  struct Library {
    std::string name;  ///< "CUDA driver", "NVRTC", "cuDNN" or "cuBLASLt".
    std::string version;
    std::string path;
  };

  std::vector<Device> devices;
  std::string why_no_gpu;  ///< Empty if there is one.
  std::vector<Library> libraries;
};

/// It loads the libraries, and opens no device.
EAVES_API System survey();

}  // namespace eaves
