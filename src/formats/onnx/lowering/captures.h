#pragma once

#include "formats/onnx/lowering/call.h"

namespace eaves::onnx {

/// The tensors that a node's subgraphs take from outside, which a region can only get as inputs.
class Captures {
 public:
  explicit Captures(const Call& call);

  /// The operands to pass.
  const Results& arguments() const { return arguments_; }

  /// Binds the names in a region that has `inputs` for the arguments.
  void bind(Scope& region, std::span<Value* const> inputs) const;

 private:
  void pass(Value* value);
  Value* inside(Scope& region, std::span<Value* const> inputs, const Value* value) const;

  const Scope* scope_;
  std::vector<std::string> names_;
  Results arguments_;
};

}  // namespace eaves::onnx
