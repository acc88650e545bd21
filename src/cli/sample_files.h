#pragma once

#include "eaves/eaves.h"

namespace eaves::cli {

/// What files are to become.
struct SampleForm {
  std::vector<TensorInfo> inputs;
  Profile sizes;
  PictureOptions pictures;
};

/// The value of --calibrate: a folder with a picture, an .npy or an .npz for each sample; one array file that stacks
/// them on its first axis; or "random". Each is read only when it is asked for.
Samples samples_in(const std::string& path, SampleForm form);

}  // namespace eaves::cli
