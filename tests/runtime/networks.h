// Small networks of primitives, and engines of them on any back end.
#pragma once

#include "eaves/eaves.h"
#include "plan/backend.h"

namespace eaves {

/// The first size of "x".
inline const Expr kBatch = Expr::symbol("N");

/// From "x" [N, 4] and the scalars "trips" and "flip", gives "y" [N, 4]. See looped() for its meaning.
Graph loop_network();
NamedTensors loop_inputs(int64_t batch, int64_t trips, bool flip);
/// What loop_network() computes, by plain loops.
std::vector<double> looped(const NamedTensors& inputs);

/// The tactics of `inner` on `device`, but for reductions, which so become host steps.
std::shared_ptr<Backend> without_reductions(std::shared_ptr<Backend> inner, std::shared_ptr<Device> device);

/// With a profile for each of `batches`.
Engine build_on(const std::shared_ptr<Backend>& backend, Graph graph,
                const std::vector<SizeRange>& batches = {{1, 2, 8}});
Engine load_on(const std::shared_ptr<Backend>& backend, std::vector<std::byte> file,
               const CommonOptions& options = {.cache = "none"});

}  // namespace eaves
