#pragma once

#include "builder/trials/tuner.h"

namespace eaves::builder {

/// What a rehearsal needs of a build.
struct Facilities {
  Laboratory& laboratory;
  Tuner& tuner;
  DiskCache& disk;
  std::string_view region;  ///< For choice_key().
};

/// Gives the plan that winners make, with its arenas. It must be all kernels.
using Assembly = std::function<Plan(std::span<const Winner>)>;

/// Whether the winners all run on one GPU that is present, and soon enough to be timed many times over.
bool can_rehearse(std::span<const Winner> winners);

/// Times the winners' rivals in the whole network, and puts them in where that is faster. Alone, a kernel finds its
/// weights in the cache and the device to itself; in the network it may not.
void rehearse(std::span<Winner> winners, const Assembly& assemble, const Facilities& build);

}  // namespace eaves::builder
