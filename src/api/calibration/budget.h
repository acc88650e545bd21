#pragma once

#include "api/calibration/calibrator.h"

namespace eaves::api {

/// Builds the user's engine from a recipe.
using Finisher = std::function<Engine(const Recipe& recipe)>;

/// The engine with the fastest mix of precisions that stays within the options' max_error. `recipe` has all but that
/// mix.
Engine build_within_budget(const Study& study, const Findings& findings, const Recipe& recipe, const Finisher& finish);

/// Whether any of the plans that it has so far multiplies 8 bits. Nothing if it has none.
std::optional<bool> multiplies_eight_bits(const Engine& engine);

}  // namespace eaves::api
