#pragma once

#include "explain/ledger.h"

namespace eaves::explain {

/// What would make the request faster, with what saves most first. `figures` lacks only its steps and its words.
std::vector<Advice> advise(const Subject& subject, const Census& census, const Ledger& ledger,
                           const Explanation& figures);

}  // namespace eaves::explain
