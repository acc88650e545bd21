// A convolution to a few channels, too few for tensor cores. A thread computes all channels of kTileY pixels in a
// column, so that neighbouring threads read neighbouring pixels and each weight serves several.
//
// Generated: the geometry, read_input(), and the epilogue. The weights are [tap][input group][channel][lane].

constexpr int kInputGroups = ceil_div(kInputChannels, kInputLanes), kTaps = kFilterY * kFilterX;
constexpr int kWeights = kTaps * kInputGroups * kChannels * kInputLanes;

extern "C" __global__ void __launch_bounds__(kThreads) eaves_thin_output(const Arguments args) {
  __shared__ alignas(16) float weights[kWeights];
  const KernelScope scope(args);
  for (int i = threadIdx.x; i < kWeights; i += kThreads) weights[i] = args.weights[i];
  float sums[kTileY][kChannels];
  EAVES_UNROLL
  for (auto& sum : sums)
    EAVES_LANES(kChannels) sum[lane] = args.bias[lane];
  __syncthreads();
  wait_for_earlier_kernels();

  const u32 thread = blockIdx.x * kThreads + threadIdx.x;
  const u32 width = max(out_width(args), 1), tiles_y = max(ceil_div(out_height(args), kTileY), 1);
  const int x = thread % width, y0 = thread / width % tiles_y * kTileY, image = thread / width / tiles_y;
  if (image >= images(args)) return;

#pragma unroll 2
  for (int group = 0; group < kInputGroups; ++group) {
    EAVES_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) {
      EAVES_UNROLL
      for (int dy = 0; dy < kTileY; ++dy) {
        float values[kInputLanes];
        read_input(args, image, (y0 + dy) * kStrideY + tap / kFilterX * kDilationY,
                   x * kStrideX + tap % kFilterX * kDilationX, group, values);
        EAVES_UNROLL
        for (int channel = 0; channel < kChannels; ++channel) {
          const auto filter =
              load<kInputLanes>(weights + ((tap * kInputGroups + group) * kChannels + channel) * kInputLanes);
          EAVES_LANES(kInputLanes) sums[dy][channel] += values[lane] * element(filter, lane);
        }
      }
    }
  }

  EAVES_UNROLL
  for (int dy = 0; dy < kTileY; ++dy) {
    if (y0 + dy >= out_height(args) || x >= out_width(args)) break;
    EAVES_UNROLL
    for (int group = 0; group < kChannels / kLanes; ++group)
      finish(args, image, y0 + dy, x, group, sums[dy] + group * kLanes, fetch(args, image, y0 + dy, x, group));
  }
}
