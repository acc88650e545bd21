// New weights for a built engine, without new tuning.
#pragma once

#include "eaves/eaves.h"

namespace eaves {

/// What refit() can replace, by the model's names and as the model has it, before any folding or rounding. The tensors
/// share the engine's memory, and cannot be written to.
EAVES_API NamedTensors weights_of(const Engine& engine);

/// A new engine with the same kernels, in which these weights are replaced. They are copied. The old engine and its
/// contexts stay as they are, and may go on serving meanwhile.
[[nodiscard]] EAVES_API Engine refit(const Engine& engine, const NamedTensors& weights);

/// The same with all that another export of the model holds.
[[nodiscard]] EAVES_API Engine refit(const Engine& engine, const std::string& model_path);
[[nodiscard]] EAVES_API Engine refit(const Engine& engine, std::vector<std::byte> model);

}  // namespace eaves
