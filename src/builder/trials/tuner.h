#pragma once

#include "builder/trials/laboratory.h"

namespace eaves::builder {

/// The candidate that an option will run.
struct Winner {
  const Option* option = nullptr;
  const Candidate* candidate = nullptr;
  Kernel kernel;
  double time_us = 0;  ///< Measured, or else the estimate.
  std::string key;     ///< That of its trial.
  /// Those that came so close, alone, that they may be faster within the network. They have not been checked.
  std::vector<Trial> rivals;
};

/// Finds the fastest right candidate of each option. What it learns about a kernel it remembers, on disk too.
class Tuner {
 public:
  /// What to do with candidates where there is a device. Elsewhere, the first that compiles wins.
  enum class Method { Compile, Check, TimeAndCheck };

  Tuner(Laboratory& laboratory, DiskCache& disk, Method method, const Reporter& reporter)
      : laboratory_(laboratory), disk_(disk), method_(method), reporter_(reporter) {}

  /// Whether it would measure the option, and not merely trust its estimates.
  bool times(const Option& option) const { return method_for(option) == Method::TimeAndCheck; }

  /// Tries the first `width` candidates of each option, and further ones while all fail. Those that fail are dropped
  /// with a warning, and an option with none left has no winner.
  std::vector<Winner> tune(std::span<const Option* const> options, int width);

  /// Checks a rival that has been timed, and warns if it is wrong.
  bool is_right(Trial& rival);
  double time_of(const Trial& rival) { return record_of(rival).time_us; }

 private:
  struct Record {
    enum class Verdict : int64_t { Unchecked, Right, Wrong };

    double time_us = -1;  ///< Negative if it was never timed.
    Verdict verdict = Verdict::Unchecked;
  };

  Method method_for(const Option& option) const;
  Record& record_of(const Trial& trial);
  void store(const Trial& trial);

  std::vector<Winner> run_heats(std::span<Trial> trials);
  std::vector<Trial*> contenders(std::span<Trial> heat);
  bool is_decided(std::span<Trial* const> ranked);
  void measure(std::span<Trial> heat);
  void check(Rig& rig, Trial& trial);
  void time_untimed(Rig& rig, std::span<Trial> heat);
  void run_off(Rig& rig, std::span<Trial* const> ranked);
  void warn_of_failures(std::span<const Trial> heat);

  Laboratory& laboratory_;
  DiskCache& disk_;
  Method method_;
  const Reporter& reporter_;
  std::unordered_map<std::string, Record> records_;
  std::unordered_set<std::string> dropped_;  ///< The keys of kernels that failed in this build.
};

}  // namespace eaves::builder
