// Small ONNX models, written here so that the tests need no files.
#pragma once

#include <variant>

#include "eaves/eaves.h"

namespace eaves {

using Bytes = std::vector<std::byte>;

class OnnxWriter {
 public:
  /// A number, or the name of a free size.
  using Size = std::variant<int, std::string>;

  OnnxWriter& input(const std::string& name, const std::vector<Size>& shape, DType dtype = DType::Float32);
  OnnxWriter& weight(const std::string& name, const Tensor& floats);
  OnnxWriter& node(const std::string& op, const std::vector<std::string>& inputs, const std::string& output,
                   const std::map<std::string, Dims>& attributes = {});
  OnnxWriter& output(const std::string& name);

  /// The model, whose metadata says that its "author" is "tests".
  Bytes bytes() const;

 private:
  std::string graph_;
};

/// Normally distributed float32 elements.
Tensor random_tensor(Dims shape, unsigned seed, float deviation = 1);

/// In the L2 norm; infinite if the shapes differ.
double relative_error(const Tensor& actual, const Tensor& expected);

/// From "image" [N, 32, height, width], a 3 x 3 convolution and a ReLU give "features" [N, 64, height, width], and
/// their means give "pooled" [N, 64, 1, 1].
struct ConvModel {
  /// A size of 0 stays free.
  static Bytes bytes(int side = 6);
  static Tensor image(int64_t batch, unsigned seed, int64_t side = 6);
  /// By plain loops.
  static NamedTensors expected(const Tensor& image);
};

}  // namespace eaves
