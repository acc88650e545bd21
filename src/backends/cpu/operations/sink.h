// What becomes of a kernel's sums, seen as a matrix of pixels by channels.
#pragma once

#include "backends/cpu/expression/pipeline.h"
#include "backends/cpu/operations/operation.h"

namespace eaves::cpu {

/// The commonest epilogue, which kernels apply in registers: clamp(sum + residual), stored in rows of even pitch.
struct PlainEpilogue {
  Expr pitch;
  int64_t residual = -1;  ///< Among the step's inputs.
  Expr residual_pitch;
  double low = -kInfinity;
  double high = kInfinity;

  static PlainEpilogue read(const Attributes& parameters);
  void write(Attributes& parameters) const;
};

/// Any other epilogue is a pipeline or else a program, which runs on each part of the sums while that is in the cache.
class Sink {
 public:
  Sink(const Step& step, const Kernels& kernels);

  /// Starts a run. The call must outlive it.
  void bind(const Call& call);

  /// Has `compute(target)` produce a part of the matrix.
  template <class Compute>
  void write(const Rectangle& part, const Compute& compute) const {
    write(part, 1, part.rows, [&](const Target& target, int64_t /*line_rows*/) { compute(target); });
  }

  /// The same for several such parts, `line_rows` apart, by `compute(target, line_rows of the target)`.
  template <class Compute>
  void write(Rectangle part, int64_t lines, int64_t line_rows, const Compute& compute) const {
    if (!program_ && !pipeline_) return compute(target_for(part), line_rows);
    const Target stage = stage_for(part, lines);
    compute(stage, part.rows);
    for (int64_t line = 0; line < lines; ++line, part.first_row += line_rows)
      finish({part, stage.data + line * part.rows * stage.pitch, stage.pitch});
  }

  /// Writes a part that is a product, whose panels of B start at the part's first column. This sets the product's rows,
  /// columns and target.
  void multiply(const Rectangle& part, const Product& product) const;

 private:
  Target target_for(const Rectangle& part) const;
  /// Its rows are padded to whole vectors.
  Target stage_for(const Rectangle& part, int64_t lines) const;
  void finish(const Sums& sums) const;

  int64_t bias_;  ///< Among the step's inputs, or -1.
  std::optional<PipedFormula> pipeline_;
  std::optional<Program> program_;
  PlainEpilogue plain_;
  const Call* call_ = nullptr;
  Target whole_{};
};

/// The target that starts at this row and column of another.
Target part_of(Target target, int64_t row, int64_t column);

}  // namespace eaves::cpu
