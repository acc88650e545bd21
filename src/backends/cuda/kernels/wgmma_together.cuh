// Independent layers in one launch. Each is a wgmma_conv.cuh of its own, in a namespace, and takes a run of the blocks.
//
// Generated: the namespaces part0, part1 and so on, whose blocks are alike in size, and EAVES_PARTS, which lists them.

using part0::kCluster;

#define EAVES_PARAMETERS(n) const part##n::Arguments args##n, const __grid_constant__ TensorMap input##n, u32 blocks##n,

#define EAVES_TAKE_TURN(n)                                                                   \
  if (block < blocks##n) return part##n::compute_layer(args##n, input##n, block, blocks##n); \
  block -= blocks##n;

extern "C" __global__ void __launch_bounds__(part0::kThreads, part0::kBlocksPerProcessor) EAVES_CLUSTER
    eaves_wgmma_together(EAVES_PARTS(EAVES_PARAMETERS) u32 /*parts*/) {
  const KernelScope scope(args0);
  u32 block = blockIdx.x;
  EAVES_PARTS(EAVES_TAKE_TURN)
}
