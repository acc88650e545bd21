// What a request would take with other settings, worked out from its steps as they were measured.
#pragma once

#include "explain/ledger.h"

namespace eaves::explain {

/// The time saved by building with --precision fp16.
double saving_by_fp16_us(const Ledger& ledger, const Limits& limits);

/// The time saved, for as many samples as now, by running `factor` times as many at once.
double saving_by_batch_us(const Ledger& ledger, const Limits& limits, double factor);

}  // namespace eaves::explain
