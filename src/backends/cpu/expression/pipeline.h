#pragma once

#include "backends/cpu/expression/machine.h"

namespace eaves::cpu {

/// A formula that is a single chain from its Argument, as the requantisation after an 8-bit layer is. It then runs in
/// registers, and gives what a Program would.
class PipedFormula {
 public:
  static std::optional<PipedFormula> of(const Formula& formula);

  /// Starts a run.
  void bind(const Call& call);
  void run(const Kernels& kernels, const Sums& sums) const { kernels.pipe(pipeline_, sums); }

 private:
  class Compiler;

  /// Where a stage's operand lies, if it is not a scalar.
  struct Source {
    int64_t slot = -1;
    Expr pitch;
  };

  std::vector<Stage> stages_;
  std::vector<Source> sources_;
  Expr pitch_;
  Pipeline pipeline_{};
};

}  // namespace eaves::cpu
