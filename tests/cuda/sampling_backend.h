#pragma once

#include <cctype>
#include <cstdio>
#include <mutex>
#include <set>

#include "plan/backend.h"

namespace eaves {

inline bool is_first_of_its_kind(const std::string& kind) {
  static std::mutex mutex;
  static std::set<std::string> seen;
  const std::scoped_lock lock(mutex);
  return seen.insert(kind).second;
}

/// Offers a match's first candidate, and those that differ from all that the process has met in more than numbers.
class SamplingTactic final : public Tactic {
 public:
  explicit SamplingTactic(const Tactic& whole) : whole_(whole) {}

  std::string_view name() const override { return whole_.name(); }
  bool is_foreign() const override { return whole_.is_foreign(); }
  std::vector<Match> match(const Node& anchor, const Site& site) const override { return whole_.match(anchor, site); }

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    std::vector<Candidate> sample;
    for (Candidate& candidate : whole_.candidates(match, site)) {
      std::string kind = std::string(name()) + candidate.name;
      std::erase_if(kind, [](unsigned char letter) { return std::isdigit(letter); });
      if (is_first_of_its_kind(kind) || sample.empty()) sample.push_back(std::move(candidate));
    }
    return sample;
  }

 private:
  const Tactic& whole_;
};

/// On a GPU, its tactics offer samples of their candidates. For a target, it compiles only the first kernel of each
/// family, ending and operand type that a process meets. It prints the family of each kernel that it compiles.
class SamplingBackend final : public Backend {
 public:
  explicit SamplingBackend(std::shared_ptr<Backend> whole) : whole_(std::move(whole)) {
    for (const std::unique_ptr<Tactic>& tactic : whole_->tactics())
      tactics_.push_back(std::make_unique<SamplingTactic>(*tactic));
  }

  const DeviceInfo& info() const override { return whole_->info(); }
  std::shared_ptr<Device> device() const override { return whole_->device(); }
  bool accepts(const Node& node) const override { return whole_->accepts(node); }
  bool takes_any_view() const override { return whole_->takes_any_view(); }
  LayoutWishes wishes(const Node& node, Multiply multiply) const override { return whole_->wishes(node, multiply); }
  std::span<const std::unique_ptr<Tactic>> tactics() const override { return device() ? tactics_ : whole_->tactics(); }
  bool is_tuned() const override { return whole_->is_tuned(); }
  std::string compiler_fingerprint() const override { return whole_->compiler_fingerprint(); }

  Tensor compile(const std::string& source) const override {
    const size_t start = source.rfind(" \"") + 2;  // A source ends by including its family's file.
    const std::string family = source.substr(start, source.rfind(".cuh") - start);
    const auto line = [&](std::string_view opening) {
      const size_t at = std::min(source.find(opening), source.size());
      return source.substr(at, source.find('\n', at) - at);
    };
    if (!device() && !is_first_of_its_kind(family + line("using Element") + line("#define EAVES_ENDING")))
      return {DType::UInt8, {1}};
    Tensor code = whole_->compile(source);
    std::printf("compiled %s with %s\n", family.c_str(), compiler_fingerprint().c_str());
    return code;
  }

 private:
  std::shared_ptr<Backend> whole_;
  std::vector<std::unique_ptr<Tactic>> tactics_;
};

}  // namespace eaves
