#include "passes/passes.h"

#include <array>

#include "base/fail.h"
#include "passes/pass_list.h"
#include "passes/simplify.h"

namespace eaves {
namespace {

struct Pass {
  std::string_view name;
  std::function<bool(Graph& graph)> run;
  bool joins_nodes = false;
};

constexpr bool kJoinsNodes = true;

// The second and third come before constant folding, which would otherwise transpose weights and expand broadcasts.
const std::array kPasses = {
    Pass{"resolve_control_flow", passes::resolve_control_flow},
    Pass{"fold_matmul_transposes", passes::fold_matmul_transposes},
    Pass{"simplify_elementwise", passes::simplify_elementwise},
    Pass{"fold_constants", passes::fold_constants},
    Pass{"fold_shapes", passes::fold_shapes},
    Pass{"slice_gathers", passes::slice_gathers},
    Pass{"drop_identities", passes::drop_identities},
    Pass{"cancel_transposes", passes::cancel_transposes},
    Pass{"lift_transposes", passes::lift_transposes},
    Pass{"merge_duplicates", passes::merge_duplicates},
    Pass{"fold_padding", passes::fold_padding, kJoinsNodes},
    Pass{"reduce_global_pools", passes::reduce_global_pools},
    Pass{"fold_affine", passes::fold_affine, kJoinsNodes},
    Pass{"hoist_activations", passes::hoist_activations, kJoinsNodes},
    Pass{"merge_thin_convolutions", passes::merge_thin_convolutions, kJoinsNodes},
};

/// These hide what the others look for, and so wait until those have settled.
const std::array kLatePasses = {
    Pass{"merge_chains", passes::merge_chains, kJoinsNodes},
    Pass{"fuse_columns", passes::fuse_columns, kJoinsNodes},
    Pass{"narrow_before_blending", passes::narrow_before_blending, kJoinsNodes},
    Pass{"trim_filters", passes::trim_filters},
    Pass{"split_phases", passes::split_phases},
    Pass{"flatten_patches", passes::flatten_patches},
};

/// These wait for the late ones, in regions too.
const std::array kLastPasses = {
    Pass{"vectorise_loops", passes::vectorise_loops},
    Pass{"fuse_formulas", passes::fuse_formulas, kJoinsNodes},
};

/// Networks settle in three or four rounds. Stopping early would cost only speed.
constexpr int kMostRounds = 32;

/// The graph was valid, so whatever a pass is refused is a fault of that pass.
bool run_pass(const Pass& pass, Graph& graph) {
  try {
    const bool changed = pass.run(graph);
    if (changed) verify(graph);
    return changed;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::BadInput) broken(text("in the pass {}: {}", pass.name, error.what()));
    fail(error.kind(), "in the pass {}: {}", pass.name, error.what());
  }
}

bool run_round(Graph& graph, std::span<const Pass> passes, Rewrites rewrites) {
  graph.tidy();  // This is all that removing dead code takes.
  bool changed = false;
  for (const Pass& pass : passes)
    if (rewrites == Rewrites::All || !pass.joins_nodes) changed |= run_pass(pass, graph);
  for (Node* node : graph.nodes())
    for (Graph& region : node->regions) changed |= run_round(region, passes, rewrites);
  return changed;
}

}  // namespace

void optimize(Graph& graph, Rewrites rewrites, const LayerFilter& multiplies_codes) {
  // It waits until weights are constant and transposes have cancelled.
  const Pass lowering{"lower_quantization",
                      [&](Graph& part) { return passes::lower_quantization(part, multiplies_codes); }};
  for (int round = 0; round < kMostRounds; ++round)
    if (!run_round(graph, kPasses, rewrites) && !run_round(graph, {&lowering, 1}, rewrites) &&
        !run_round(graph, kLatePasses, rewrites) && !run_round(graph, kLastPasses, rewrites))
      return;
}

void settle(Graph& graph, Rewrites rewrites) {
  for (int round = 0; round < kMostRounds; ++round)
    if (!run_round(graph, kPasses, rewrites)) return;
}

void simplify(Graph& graph) {
  std::vector<Pass> plain(kPasses.begin(), kPasses.end());
  std::erase_if(plain, [](const Pass& pass) {
    return pass.name == "hoist_activations" || pass.name == "merge_thin_convolutions";
  });
  for (int round = 0; round < kMostRounds; ++round)
    if (!run_round(graph, plain, Rewrites::All)) return;
}

}  // namespace eaves
