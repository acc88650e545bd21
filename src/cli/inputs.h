#pragma once

#include "cli/source.h"

namespace eaves::cli {

/// Reads the files of -i, and checks their names, types and shapes. Inputs without a file are left out.
NamedTensors read_inputs(const Arguments& arguments, const Source& source);

/// Where the input and `sizes` leave a choice, a picture comes alone and keeps its size.
PictureForm picture_form(const TensorInfo& input, const Dims& picture, const Profile& sizes,
                         const std::vector<TensorInfo>& inputs);

/// The files that -i names.
std::vector<std::string> input_files(const Arguments& arguments, const Source& source);

/// Whether the engine prepares some input from video frames.
bool takes_frames(const std::vector<TensorInfo>& inputs);

/// Timing needs a buffer on the device for each input and output.
void refuse_unbindable(const Engine& engine);

/// Adds a random tensor for each input that has none, and returns their names. Sizes come from `chosen` and the other
/// inputs, or else are those that the engine was tuned for.
std::vector<std::string> generate_missing(NamedTensors& tensors, const Engine& engine, const Profile& chosen);

}  // namespace eaves::cli
