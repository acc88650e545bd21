#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "plan/backend.h"
#include "plan/layer_geometry.h"

namespace eaves::cpu {

class CpuTactic : public Tactic {
 public:
  CpuTactic(std::string_view name, const Kernels& kernels) : name_(name), kernels_(kernels) {}

  std::string_view name() const final { return name_; }

 protected:
  const Kernels& kernels() const { return kernels_; }

 private:
  std::string_view name_;
  const Kernels& kernels_;
};

/// Any nodes that have expressions, fused: the fallback, and also softmax and the normalisations.
std::unique_ptr<Tactic> map_tactic(const Kernels& kernels);
/// Convolutions, and products with a constant matrix: direct, or by Winograd's method.
std::unique_ptr<Tactic> convolution_tactic(const Kernels& kernels);
/// The other convolutions of floats: of three axes or more, transposed, or with weights that are not constant.
std::unique_ptr<Tactic> any_convolution_tactic(const Kernels& kernels);
/// Depthwise convolutions and pools.
std::unique_ptr<Tactic> window_tactic(const Kernels& kernels);
/// A window with the convolution before it or the 1x1 convolution after it, or both, a line at a time.
std::unique_ptr<Tactic> chain_tactic(const Kernels& kernels);
/// The other matrix products.
std::unique_ptr<Tactic> product_tactic(const Kernels& kernels);
/// Two products and the softmax between them.
std::unique_ptr<Tactic> attention_tactic(const Kernels& kernels);
/// All steps of an RNN, a GRU or an LSTM.
std::unique_ptr<Tactic> recurrence_tactic(const Kernels& kernels);

/// Of floats or of bytes.
std::optional<LayerGeometry> layer_of(const Node& node);
/// Whether each channel of the result comes from the same one of the input alone, as in a pool too.
bool is_depthwise(const LayerGeometry& layer);
/// Whether the window tactic takes a layer.
bool is_window(const LayerGeometry& layer, const Site& site);
/// Whether it is a convolution of so few channels that it reads its input in any layout, as a first layer does.
bool is_thin(const LayerGeometry& layer);
/// Whether it is thin, and reads each channel by itself.
bool reads_planes(const LayerGeometry& layer, const Site& site);
/// Whether a product of bytes has so few axes that A may lie in any way.
bool has_few_axes(const Node& node);
/// Whether its window is one that Winograd's method takes.
bool has_three_by_three(const LayerGeometry& layer);
/// Whether products take it for a float32.
inline bool widens_to_float32(DType dtype) { return dtype == DType::Float32 || is_half(dtype); }
/// These three say whether a node is of such a type, and one that the tactics above take.
bool is_float_product(const Node& node);
bool is_float_convolution(const Node& node);
bool is_float_recurrence(const Node& node);
/// Whether each element of its result would look through a line of more than a few: a running sum, or a scatter.
bool is_quadratic_as_a_map(const Node& node);

}  // namespace eaves::cpu
