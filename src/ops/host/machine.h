#pragma once

#include "ops/host/tape.h"

namespace eaves::ops {

/// Runs a tape on blocks of positions. It serves one thread.
class Machine {
 public:
  static constexpr int64_t kBlock = 256;

  /// The arguments must outlive it.
  Machine(const Tape& tape, const Dims& shape, std::span<const ElementSource> sources);

  /// The elements at up to kBlock row-major positions, valid until the next call.
  std::span<const Scalar> run(std::span<const int64_t> positions);

 private:
  Scalar* at(int number) { return registers_.data() + number * width_; }

  void set_indices(std::span<const int64_t> positions);
  void execute(const std::vector<Instruction>& code);
  void execute(const Instruction& instruction, int64_t count);
  void load(const Instruction& instruction, int64_t count);
  void reduce(const Instruction& instruction, int64_t count);

  const Tape& tape_;
  const Dims& shape_;
  std::span<const ElementSource> sources_;
  int64_t width_ = 0;  ///< How many positions the current block has.
  std::vector<Scalar> registers_;
  std::vector<int64_t> offsets_;
};

}  // namespace eaves::ops
