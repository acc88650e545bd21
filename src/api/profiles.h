// From the user's profiles, which speak of inputs and named dimensions, to ranges for size symbols.
#pragma once

#include "model/model.h"
#include "runtime/network.h"

namespace eaves::api {

/// The range of a size that nothing limits.
inline const SizeRange kAnySize(0, 1, kMaxSize);

/// The symbol that stands for a free size.
std::string symbol_of(const model::Declaration& input, size_t axis);

/// What `profile` sets, which need not be every free size. Refuses all that does not fit `inputs`.
Ranges resolve(const Profile& profile, std::span<const model::Declaration> inputs);

/// The inputs of a network as a model would declare them. A size that the build fixed has both its name and its value.
std::vector<model::Declaration> declarations_of(const Network& network);

/// What a profile leaves free.
struct UnsetSizes {
  std::vector<std::string> symbols;
  bool are_batches = true;  ///< If so they have a default, which is 1.
};

UnsetSizes unset_sizes(const Graph& graph, const Ranges& given);

/// A range for each symbol of the graph and no other: the given one, or else `otherwise` of its name.
Ranges complete(const Graph& graph, const Ranges& given,
                const std::function<SizeRange(const std::string& symbol)>& otherwise);

/// The profile that resolves to complete `ranges`.
Profile profile_of(const Network& network, const Ranges& ranges);

/// Such as "batch=1 to 8, height=224".
std::string describe(const Ranges& ranges);

}  // namespace eaves::api
