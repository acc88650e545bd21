#pragma once

#include "backends/cuda/codegen/arguments.h"

namespace eaves::cuda {

/// A float32 quotient by a constant as a product, which is ten times cheaper and may differ in the last bit. Any other
/// expression as it is.
Expr with_reciprocal(const Expr& expr);

/// The variable that runs over a vector's elements.
Expr lane_variable(int64_t lanes);

/// Writes the body of one device function that evaluates expressions for a vector of lanes.
///
/// What does not depend on the lane is computed once. Loads, whose one index is an offset in elements, become vector
/// loads wherever the simplifier can show that the lanes are adjacent. An index variable "%x" is the parameter `x`.
class Emitter {
 public:
  Emitter(Arguments& arguments, int64_t lanes) : arguments_(arguments), lanes_(lanes) {}

  /// Says that `code` holds an expression's value. It may mention `lane`.
  void provide(const Expr& expr, std::string code);

  /// Says that a load has been made into the Vector `vector`, which has one lane or all.
  void provide_vector(const Expr& load, std::string_view vector, int64_t lanes);

  /// Emits what an expression needs, and returns code for its value within a loop over `lane`.
  std::string value(const Expr& expr);

  /// A load that one access can make for all lanes.
  struct VectorLoad {
    Expr offset, guard;
    int64_t lanes;  ///< 1 if all lanes read the same element.
  };
  std::optional<VectorLoad> as_vector(const Expr& load);
  /// Returns code that makes it, as a Vector, where `also` holds too.
  std::string load_code(int slot, const VectorLoad& load, std::string_view also = {});

  /// Stores a value at an offset into one of the outputs, where the code `guard`, if any, holds.
  void store(const Expr& offset, const Expr& value, size_t output = 0, std::string_view guard = {});

  void line(std::string_view code);
  const std::string& body() const { return body_; }

 private:
  enum Dependence : uint8_t { kOnLane = 1, kOnIndices = 2, kOnData = 4 };

  uint8_t dependence(const Expr& expr);
  bool varies(const Expr& expr) { return (dependence(expr) & kOnLane) != 0; }
  Expr at_lane(const Expr& expr, int64_t lane) const;
  std::optional<Expr> start_of_run(const Expr& offset);

  std::string compute(const Expr& expr);
  void note_bytes(const Expr& load, std::string_view vector, int64_t lanes);
  std::string compute_load(const Expr& load);
  std::string compute_reduce(const Expr& reduce);
  std::string define(const Expr& expr, std::string_view code, bool is_variable = false);
  std::string each_lane(bool needed) const;

  Arguments& arguments_;
  int64_t lanes_;
  std::string body_;
  int depth_ = 1;
  int temporaries_ = 0;
  std::unordered_map<Expr, std::string, ExprHash> known_;
  std::unordered_map<Expr, std::string, ExprHash> bytes_as_floats_;  ///< By load.
  std::unordered_map<Expr, uint8_t, ExprHash> dependences_;
};

}  // namespace eaves::cuda
