// A back end with a GPU's habits, on the host: it takes any view, wants its convolutions channels last, fuses, and has
// candidates whose speed and faults a test dictates. Its clock counts only what they claim to take.
#pragma once

#include <atomic>

#include "plan/backend.h"

namespace eaves {

struct FakeKernel {
  enum class Flaw { None, WrongCorner, DoesNotCompile, DoesNotLaunch };

  std::string name;
  double estimated_us = 10;
  double actual_us = 10;
  Flaw flaw = Flaw::None;
  double crowded_us = 0;  ///< What it takes besides among the steps of a network.
  int64_t workspace_bytes = 0;
};

class FakeBackend final : public Backend {
 public:
  FakeBackend();

  /// The candidates for any node alone.
  std::vector<FakeKernel> single{{"plain"}};
  /// The candidates for a contraction and an elementwise node behind it.
  std::vector<FakeKernel> fused{{"plain"}};
  /// If there are any, these replace both kinds for a contraction of 8-bit integers.
  std::vector<FakeKernel> eight_bit;
  /// A library's candidates for any node alone.
  std::vector<FakeKernel> foreign;
  std::vector<const Primitive*> refused;

  mutable std::atomic<int> compilations = 0;
  int timings() const;
  /// Only for planning: the runtime could not reach its memory.
  void pose_as_gpu();

  const DeviceInfo& info() const override { return device_->info(); }
  std::shared_ptr<Device> device() const override { return device_; }
  bool accepts(const Node& node) const override;
  bool takes_any_view() const override { return true; }
  LayoutWishes wishes(const Node& node, Multiply multiply) const override;
  std::span<const std::unique_ptr<Tactic>> tactics() const override { return tactics_; }
  bool is_tuned() const override { return true; }
  std::string compiler_fingerprint() const override { return "fake"; }
  Tensor compile(const std::string& source) const override;

 private:
  std::shared_ptr<Device> device_;
  std::vector<std::unique_ptr<Tactic>> tactics_;
};

}  // namespace eaves
