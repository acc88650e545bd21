// How a step's kernel is launched: the meaning of Step::parameters on this back end.
#pragma once

#include "ir/attributes.h"

namespace eaves::cuda {

/// A TMA descriptor of one of the step's inputs. Axes run from the innermost out, as the driver has them.
struct TensorMap {
  int64_t input = 0;
  Shape sizes;
  Shape byte_strides;  ///< Of all axes but the first.
  /// What one copy fetches: a size for each axis or, for im2col, channels and pixels. Its rows are swizzled whole.
  Dims box;
  /// For im2col alone, in x and y: the window's strides, and how far its first and last corner lie past the image's.
  Dims window_strides, first_corner, last_corner;

  bool is_im2col() const { return !window_strides.empty(); }
};

/// A kernel's first parameter is a structure of 8-byte fields: the addresses of the step's inputs and outputs, those of
/// the status word and of its stamps, the cache hints, and `sizes`. Its second, if any, is the tensor map.
struct Launch {
  std::string kernel;
  Expr blocks;
  int64_t threads = 0;
  int64_t shared_bytes = 0;
  int64_t cluster = 1;      ///< Blocks come in multiples of this.
  int64_t weights = -1;     ///< The input, if any, that is a constant which every run reads whole.
  int64_t can_reverse = 0;  ///< Whether it heeds the hint to go backwards.
  Shape sizes;
  std::optional<TensorMap> tensor_map;

  /// Where kernels share the launch, each one's own. Each has its two parameters, and then the number of its blocks;
  /// the last parameter is the number of parts.
  std::vector<Launch> parts;
  /// Which of the step's inputs and outputs, counted together, are a part's. Empty for all.
  Dims operands;

  /// False for the steps of libraries and of custom operators.
  static bool is_in(const Attributes& parameters) { return parameters.find("kernel") != nullptr; }
  static Launch from(const Attributes& parameters);
  Attributes to_attributes() const;
};

}  // namespace eaves::cuda
