// Each pass takes a tidy graph, leaves it tidy, and tells whether it changed anything. None enters regions.
#pragma once

#include "passes/passes.h"

namespace eaves::passes {

/// Inlines an If whose condition is known, unrolls a short Loop, and moves constants into the regions that remain.
bool resolve_control_flow(Graph& graph);

/// Lets a matrix product read its second operand transposed, instead of transposing it.
bool fold_matmul_transposes(Graph& graph);

/// Moves scalars into elementwise functions, and drops unused, repeated and needlessly broadcast operands.
bool simplify_elementwise(Graph& graph);

/// Computes what depends only on constants, unless the result would dwarf them.
bool fold_constants(Graph& graph);

/// Turns arithmetic on sizes into single kSizes nodes.
bool fold_shapes(Graph& graph);

/// Turns a gather at constant, evenly spaced indices into a slice, which need not be copied.
bool slice_gathers(Graph& graph);

/// Drops nodes that change nothing, and merges reshapes and concatenations with their own kind.
bool drop_identities(Graph& graph);

/// Sinks transposes until they meet and cancel. Those that move no data become reshapes.
bool cancel_transposes(Graph& graph);

/// A transpose between two reshapes that undo each other becomes one transpose.
bool lift_transposes(Graph& graph);

/// Merges equal constants, and equal nodes with the same operands.
bool merge_duplicates(Graph& graph);

/// Turns quantisation and dequantisation into 8-bit layers and the arithmetic around them: see quantization/sweeps.h.
bool lower_quantization(Graph& graph, const LayerFilter& is_wanted);

/// Computes copies of one chain of nodes that end in a concatenation, such as a detector's classes, as one batch.
bool merge_chains(Graph& graph);

/// Computes all iterations of a Loop at once, if they are independent and it only stacks their results.
bool vectorise_loops(Graph& graph);

/// In a detector, makes one node of the arithmetic that takes boxes apart into columns and joins them again.
bool fuse_columns(Graph& graph);

/// In a detector, computes small tensors wherever they are read, so that few are stored between its sorts.
bool fuse_formulas(Graph& graph);

/// Lets convolutions and pools do the padding in front of them, where the result is the same.
bool fold_padding(Graph& graph);

/// Drops the rows and columns of a filter that only ever meet padding.
bool trim_filters(Graph& graph);

/// Turns a pool whose window is the whole image into a reduction.
bool reduce_global_pools(Graph& graph);

/// Folds a scale and shift for each channel, such as a batch norm, into the weights and bias before it.
bool fold_affine(Graph& graph);

/// Moves an elementwise node ahead of the views between it and a contraction, whose kernel can then apply it.
bool hoist_activations(Graph& graph);

/// Merges a convolution of very few input channels with a 1x1 convolution right behind it.
bool merge_thin_convolutions(Graph& graph);

/// Moves a 1x1 convolution that drops channels ahead of an average pool or an enlargement, which then has less to do.
bool narrow_before_blending(Graph& graph);

/// Turns a transposed convolution into a plain one, whose channels are then interleaved in space.
bool split_phases(Graph& graph);

/// Turns a convolution that cuts an image into patches into a 1x1 convolution, with each patch as one pixel's channels.
bool flatten_patches(Graph& graph);

}  // namespace eaves::passes
