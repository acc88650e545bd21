#pragma once

#include "builder/tuner.h"

namespace eaves::builder {

/// What a rehearsal needs of a build.
struct Facilities {
  Laboratory& laboratory;
  Tuner& tuner;
  DiskCache& disk;
  std::string_view region;  ///< For choice_key().
};

/// Times the winners' rivals in the whole network, and puts them in where that is faster. Alone, a kernel finds its
/// weights in the cache and the device to itself; in the network it may not.
///
/// `plan_of_winners` gives the plan that the winners make as they stand, with its arenas. It is not called if the
/// cache knows the outcome. It must be all kernels, and is rehearsed only if they run on one GPU.
void rehearse(std::span<Winner> winners, const std::function<Plan()>& plan_of_winners, const Facilities& build);

}  // namespace eaves::builder
