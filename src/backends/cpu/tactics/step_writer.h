#pragma once

#include "backends/cpu/expression/program.h"
#include "plan/backend.h"
#include "plan/layer_geometry.h"

namespace eaves::cpu {

/// Gathers the inputs and parameters of a match's step.
class StepWriter {
 public:
  StepWriter(std::string operation, const Match& match, const Site& site);

  /// These append an input, and return its slot. A constant becomes an OperandConstant.
  int64_t add(const Value& value);
  int64_t add(PackedConstant constant);
  int next_slot() const { return static_cast<int>(kernel_.inputs.size()); }
  void set(std::string name, Attribute value) { kernel_.parameters.set(std::move(name), std::move(value)); }

  /// How the step sees one of the match's inputs or its output.
  View view_of(const Value& value) const;

  /// An element of a value within the match. The result of `computed`, if there is one, is the Argument.
  Expr element_of(const Value& result, const Index& index, const Node* computed);
  /// That of the match's result, and where it goes.
  Formula formula_at(const Index& index, const Node* computed = nullptr);
  void set(const Formula& formula, const std::string& prefix = "") { formula.write(kernel_.parameters, prefix); }

  /// Describes an operand of a matrix product for a BatchedOperand.
  void add_matrices(const std::string& name, const Node& product, size_t operand);

  /// An input that the step itself computes is taken to be dense, with its channels last.
  void set_geometry(std::string name, const LayerGeometry& layer);
  /// Describes a layer for a Slider.
  void add_window(const LayerGeometry& layer);
  /// Returns the slot of a node's constant bias, or -1.
  int64_t add_bias(const Node& anchor);
  /// Describes for a Sink all that follows the sums of `anchor`: its bias, the later nodes and the store.
  void add_epilogue(const Node& anchor);
  /// The same for a kernel that adds the bias itself, and writes only to the Sink's stage.
  void add_staged_epilogue(const Node& anchor);

  Kernel finish() { return std::move(kernel_); }

 private:
  /// An element of a node's result, from what its kernel computes: floats, but for the products of bytes.
  Expr result_of_kernel(const Node& node, const Index& index);
  Formula epilogue_of(const Node& anchor);

  const Match& match_;
  const Site& site_;
  Kernel kernel_;
  std::unordered_map<const Value*, int64_t> slots_;
};

/// The pitch, if a view is a matrix with contiguous rows once all axes but its last are flattened.
std::optional<Expr> row_pitch_of(const View& view);

/// Takes a lower and then an upper constant bound off a float expression, and returns them; infinite where there is
/// none.
std::pair<double, double> peel_clamp(Expr& value);

/// "depthwise", "maximum" or "average".
std::string window_kind(const LayerGeometry& layer);

}  // namespace eaves::cpu
