// The steps of all stages and regions in one list, each with its work and its time.
#pragma once

#include "explain/census.h"
#include "explain/floors.h"
#include "explain/subject.h"
#include "plan/account.h"

namespace eaves::explain {

/// What is known of a step beyond its public figures.
struct Entry {
  enum class Kind {
    Kernel,
    Fallback,  ///< A host computes it, for want of a kernel.
    Transfer,
    Control,  ///< An If or a Loop. It comes after the steps of its regions.
    Pause,    ///< Between two stages. It has no `step`.
  };

  Kind kind = Kind::Kernel;
  const Step* step = nullptr;
  Work work;
  double flops = 0;  ///< Of its nodes, in one run.
  std::vector<Role> roles;
};

/// The two lists are parallel, and steps come after those that they wait for.
struct Ledger {
  std::vector<ExplainedStep> steps;
  std::vector<Entry> entries;
  double refetch_us = 0;  ///< As in Floor, of all runs of all steps.
};

/// All but what needs times.
Ledger list_steps(const Subject& subject, const Census& census);

/// Adds runs, times, floors and bounds: from the measurement, or else from the builder's estimates.
void time_steps(Ledger& ledger, const Subject& subject);

}  // namespace eaves::explain
