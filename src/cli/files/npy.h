// NumPy's .npy and .npz files.
#pragma once

#include "base/file.h"
#include "cli/files/bytes.h"
#include "eaves/eaves.h"

namespace eaves::cli {

bool is_npy(Bytes bytes);

/// Takes either byte order and either order of axes. `path` is for messages.
Tensor read_npy(const SharedBytes& file, const std::string& path);
NamedTensors read_npz(const SharedBytes& file, const std::string& path);

/// Replaces the file in one step.
void write_npz(const std::string& path, const NamedTensors& arrays);

}  // namespace eaves::cli
