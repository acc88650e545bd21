#pragma once

#include "cli/source.h"

namespace eaves::cli {

/// One setting of a --sweep.
struct SweepCase {
  std::string title;  ///< Such as "batch=8".
  Arguments arguments;
};

/// Takes the value of --sweep apart, and refuses one that the model cannot follow.
std::vector<SweepCase> sweep_cases(const Arguments& arguments);

}  // namespace eaves::cli
