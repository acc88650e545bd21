#pragma once

#include "explain/ledger.h"

namespace eaves::explain {

/// Every node of the model, and what became of it.
std::vector<ExplainedNode> fates_of(const Subject& subject, const Census& census, const Ledger& ledger);

}  // namespace eaves::explain
