// The requests of `bench --mixed`.
#pragma once

#include "eaves/eaves.h"

namespace eaves::cli {

/// The shape of each input, for `count` requests that take turns among `profiles`, or else the engine's. Each free size
/// is drawn evenly from those of its range that the model takes, alike in every run, unless a `given` tensor settles
/// it.
std::vector<std::vector<Dims>> draw_shapes(const Engine& engine, std::vector<Profile> profiles,
                                           const NamedTensors& given, int count);

/// Sizes at which each input has room for all its shapes.
Profile room_for(const Engine& engine, const std::vector<std::vector<Dims>>& shapes);

}  // namespace eaves::cli
