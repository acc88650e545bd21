#pragma once

#include <cstdio>
#include <mutex>
#include <set>

#include "plan/backend.h"

namespace eaves {

/// Compiles only the first kernel of each family, ending and operand type that a process meets, and prints its family.
class SamplingBackend final : public Backend {
 public:
  explicit SamplingBackend(std::shared_ptr<Backend> whole) : whole_(std::move(whole)) {}

  const DeviceInfo& info() const override { return whole_->info(); }
  std::shared_ptr<Device> device() const override { return nullptr; }
  bool accepts(const Node& node) const override { return whole_->accepts(node); }
  bool takes_any_view() const override { return whole_->takes_any_view(); }
  LayoutWishes wishes(const Node& node, Multiply multiply) const override { return whole_->wishes(node, multiply); }
  std::span<const std::unique_ptr<Tactic>> tactics() const override { return whole_->tactics(); }
  bool is_tuned() const override { return whole_->is_tuned(); }
  std::string compiler_fingerprint() const override { return whole_->compiler_fingerprint(); }

  Tensor compile(const std::string& source) const override {
    const size_t start = source.rfind(" \"") + 2;  // A source ends by including its family's file.
    const std::string family = source.substr(start, source.rfind(".cuh") - start);
    const auto line = [&](std::string_view opening) {
      const size_t at = std::min(source.find(opening), source.size());
      return source.substr(at, source.find('\n', at) - at);
    };
    if (!is_first(family + line("using Element") + line("#define EAVES_ENDING"))) return {DType::UInt8, {1}};
    Tensor code = whole_->compile(source);
    std::printf("compiled %s with %s\n", family.c_str(), compiler_fingerprint().c_str());
    return code;
  }

 private:
  static bool is_first(const std::string& kind) {
    static std::mutex mutex;
    static std::set<std::string> seen;
    const std::scoped_lock lock(mutex);
    return seen.insert(kind).second;
  }

  std::shared_ptr<Backend> whole_;
};

}  // namespace eaves
