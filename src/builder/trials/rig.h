#pragma once

#include "builder/assembly/packing.h"
#include "builder/trials/code_store.h"
#include "builder/trials/exam.h"
#include "builder/trials/workbench.h"

namespace eaves::builder {

/// Runs kernels of one option alone on a device. It has the workbench to itself while it lives.
class Rig {
 public:
  /// Takes all the memory that `kernels` need, so a later error is a kernel's fault. The first of `sizes` is timed.
  Rig(Workbench& bench, CodeStore& code, const Option& option, std::span<const Kernel* const> kernels,
      std::span<const Bindings> sizes, Coverage coverage);

  /// Microseconds that a kernel takes in a chain of its like. Throws if it does not compile, load or launch.
  double time(const Kernel& kernel);

  /// What is wrong with a kernel's results, if anything. Throws like time().
  std::optional<std::string> check(const Kernel& kernel);

 private:
  /// An exam, and where its inputs and then its outputs lie in the scratch memory.
  struct Setup {
    std::unique_ptr<Exam> exam;
    std::vector<int64_t> offsets;
    std::vector<Footprint> outputs;
    int64_t bytes = 0;
  };

  struct Chain {
    std::vector<std::shared_ptr<const Module>> modules;
    std::vector<Step> steps;
    std::unique_ptr<Executable> executable;
  };

  Setup set_up(const Bindings& sizes) const;
  void upload_constants();
  Chain prepare(const Kernel& kernel, int length) const;
  /// Writes the inputs and poisons the outputs. Returns the address of each buffer.
  std::vector<std::byte*> fill(const Setup& setup) const;
  std::optional<std::string> judge_samples(const Setup& setup, size_t output, const std::byte* buffer) const;
  std::optional<std::string> judge_whole(const Setup& setup, size_t output, const std::byte* buffer) const;

  Workbench& bench_;
  CodeStore& code_;
  const Option& option_;
  Coverage coverage_;
  std::vector<const Value*> inputs_;
  PackedConstants constants_;
  Memory constant_memory_;
  std::vector<std::byte*> constant_addresses_;
  std::vector<Setup> setups_;
  std::byte* scratch_ = nullptr;
  std::span<std::byte> workspace_;
};

}  // namespace eaves::builder
