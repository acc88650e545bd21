// Depthwise convolution and pooling, channels last. A thread computes kTileY by kTileX pixels of kLanes channels, and
// reads each input that they share once.
//
// Generated: the geometry, EAVES_WEIGHTED, kMaximum, read_input(), and the epilogue, which divides an average.

#include "sliding.cuh"

constexpr bool kWeighted = EAVES_WEIGHTED;
constexpr int kGroups = kChannels / kLanes, kTaps = kFilterY * kFilterX;

extern "C" __global__ void __launch_bounds__(kThreads) eaves_window(const Arguments args) {
  const KernelScope scope(args);
  const u32 thread = blockIdx.x * kThreads + threadIdx.x;
  const u32 tiles_x = max(ceil_div(out_width(args), kTileX), 1), tiles_y = max(ceil_div(out_height(args), kTileY), 1);
  const int group = thread % kGroups, x0 = thread / kGroups % tiles_x * kTileX;
  const int y0 = thread / kGroups / tiles_x % tiles_y * kTileY, image = thread / kGroups / tiles_x / tiles_y;

  // [tap][channel], with the bias as a last tap.
  Vector<float, kLanes> weights[kTaps + 1];
#if EAVES_WEIGHTED
  EAVES_LANES(kTaps + 1) weights[lane] = load<kLanes>(args.weights + lane * kChannels + group * kLanes);
#endif
  wait_for_earlier_kernels();
  if (image >= images(args)) return;

  float totals[kTileY * kTileX][kLanes];
  EAVES_UNROLL
  for (auto& total : totals)
    EAVES_LANES(kLanes)
      total[lane] = kWeighted ? element(weights[kTaps], lane) : kMaximum ? __int_as_float(0xff800000) : 0;

  slide_window<kTileY, kTileX, kLanes>(
      [&](int dy, int dx, float* values) {
        read_input(args, image, y0 * kStrideY + dy, x0 * kStrideX + dx, group, values);
      },
      [&](int pixel, int tap, int lane, float value) {
        float& total = totals[pixel][lane];
        total = kWeighted  ? total + value * element(weights[tap], lane)
                : kMaximum ? maximum(total, value)
                           : total + value;
      });

  EAVES_UNROLL
  for (int pixel = 0; pixel < kTileY * kTileX; ++pixel) {
    const int y = y0 + pixel / kTileX, x = x0 + pixel % kTileX;
    if (y < out_height(args) && x < out_width(args))
      finish(args, image, y, x, group, totals[pixel], fetch(args, image, y, x, group));
  }
}
