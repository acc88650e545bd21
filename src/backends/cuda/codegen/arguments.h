#pragma once

#include "plan/backend.h"

namespace eaves::cuda {

/// The type of an element in memory, as kernels spell it.
std::string_view stored_type(DType dtype);

/// The fields of a kernel's `Arguments` structure, gathered while its code is written.
class Arguments {
 public:
  struct Field {
    std::string name;
    DType dtype;
    int64_t alignment;
    Shape strides;  ///< Where expressions load from it.
  };

  Arguments(const Site& site, std::span<const Value* const> outputs);

  /// The slot by which expressions load a value. A constant is passed as an OperandConstant.
  int slot_of(const Value& value);
  /// Has expressions load a constant from a packed form instead.
  void repack(const Value& value, DType dtype, Shape strides, PackedConstant packed);
  /// Adds a field that the kernel file reads by name.
  void add(std::string name, DType dtype, PackedConstant constant);
  /// Code for an Int64 expression of the input sizes. The host evaluates it, so their names never reach the source.
  std::string size(const Expr& size);

  /// The slot of the field with this name, or -1.
  int slot_named(std::string_view name) const;
  const Field& input(int slot) const { return fields_[slot]; }
  bool is_constant(int slot) const { return std::holds_alternative<PackedConstant>(step_inputs_[slot]); }
  const Field& output(size_t position) const { return outputs_[position]; }

  std::string declaration() const;
  const auto& step_inputs() const { return step_inputs_; }
  const Shape& sizes() const { return sizes_; }

 private:
  void add_input(const Value& value, Field field);

  const Site& site_;
  std::vector<Field> fields_;
  decltype(Kernel::inputs) step_inputs_;
  std::unordered_map<const Value*, int> slots_;
  std::vector<Field> outputs_;
  Shape sizes_;
};

}  // namespace eaves::cuda
