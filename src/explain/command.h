#pragma once

#include "explain/subject.h"

namespace eaves::explain {

/// The call of `eaves explain` that gives a subject, to be changed into the one that follows some advice.
struct Command {
  explicit Command(const Subject& subject);

  /// The size of the inputs' first axis, if the model lets it be chosen.
  std::optional<int64_t> batch() const;
  void set_batch(int64_t size);

  std::string line() const;

  struct Axis {
    int64_t size;
    bool is_free;
    std::string name;
  };

  std::string model;
  BuildOptions options;
  std::vector<std::string> sample_flags;
  std::map<std::string, std::vector<Axis>> inputs;
};

}  // namespace eaves::explain
