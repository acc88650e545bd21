#pragma once

#include "backends/cpu/expression/machine.h"

namespace eaves::cpu {

/// A formula that is a chain from its Argument, as the requantisation after an 8-bit layer is, or a few chains that
/// meet again, as in x * sigmoid(x). It then runs in registers, and gives what a Program would.
class PipedFormula {
 public:
  /// `sums_bytes` vouches that the Argument is finite, and so are the scales and offsets for each column.
  static std::optional<PipedFormula> of(const Formula& formula, bool sums_bytes, const Kernels& kernels);

  /// Starts a run.
  void bind(const Call& call);
  void run(const Kernels& kernels, const Sums& sums) const { kernels.pipe(pipeline_, sums); }

 private:
  class Compiler;

  /// Where a stage's operand lies, if it is not a scalar.
  struct Source {
    int64_t slot = -1;
    Expr pitch;
    std::vector<uint8_t> table;
    std::optional<Program> program;  ///< Computes `row` at the start of each run.
    std::vector<float> row;

    const void* bind(const Call& call);
  };

  std::vector<Stage> stages_;
  std::vector<Source> sources_;
  Source offsets_;
  Expr pitch_;
  Pipeline pipeline_{};
};

}  // namespace eaves::cpu
