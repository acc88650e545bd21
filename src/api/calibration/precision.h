#pragma once

#include "api/calibration/budget.h"

namespace eaves::api {

/// Does all that a build's options ask about precision: checks them, calibrates, and meets the error budget. `recipe`
/// has what the options, or the engine that is being rebuilt, already say.
Engine build_in_precision(const Study& study, Recipe recipe, const Finisher& finish);

/// For eaves::calibrate().
Scales scales_of(const Study& study);

}  // namespace eaves::api
