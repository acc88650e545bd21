// cuDNN and cuBLASLt, as tactics and plans see them.
#pragma once

#include "plan/device.h"

namespace eaves::cuda {

inline constexpr std::string_view kCudnn = "cuDNN", kCublasLt = "cuBLASLt";

/// A layer of fixed sizes for a library to compute: the meaning of the parameters of a step that has no code.
///
/// The step reads the input, the weights as [filter][tap][channel] in the input's type, the bias in the output's, and
/// any residual, which is stored like the output. A matrix is one line of pixels.
struct LibraryCall {
  std::string library;
  int64_t version = 0;
  Dims algorithm;  ///< Opaque, and only for that version.

  int64_t input_bits = 0, output_bits = 0;  ///< Of floats: 16 or 32.
  int64_t allows_tf32 = 0;
  Dims input_shape, input_strides, output_shape, output_strides;  ///< By image, channel, y and x.
  Dims filter, padding, strides, dilations;                       ///< By y and x.
  int64_t groups = 1;
  int64_t adds_residual = 0, ends_in_relu = 0;

  /// Nothing for a step that runs a kernel of ours.
  static std::optional<LibraryCall> from(const Attributes& parameters);
  Attributes to_attributes() const;
};

/// An installed library, on one GPU. All functions are thread-safe.
class Library {
 public:
  struct Algorithm {
    Dims id;
    int64_t workspace_bytes = 0;
  };

  struct Operands {
    const void *input, *weights, *bias, *residual;
    void* output;
    std::span<std::byte> workspace;
  };

  virtual ~Library() = default;

  virtual int64_t version() const = 0;
  /// The few that it expects the most of, best first. None if it cannot compute the layer.
  virtual std::vector<Algorithm> algorithms_for(const LibraryCall& call, int64_t most_workspace_bytes) = 0;
  virtual void enqueue(const LibraryCall& call, const Operands& operands, Stream stream) = 0;
};

}  // namespace eaves::cuda
