// Depthwise convolution and pooling, channels last. A thread computes kTileY by kTileX pixels of kLanes channels, and
// reads each input that they share once.
//
// Generated: the geometry, EAVES_WEIGHTED, kMaximum, read_input(), and the epilogue, which divides an average.

constexpr bool kWeighted = EAVES_WEIGHTED;
constexpr int kGroups = kChannels / kLanes, kTaps = kFilterY * kFilterX;
constexpr int kSpanY = (kTileY - 1) * kStrideY + (kFilterY - 1) * kDilationY + 1;
constexpr int kSpanX = (kTileX - 1) * kStrideX + (kFilterX - 1) * kDilationX + 1;

/// The tap through which output `out` of the tile sees input `in` of the span, or -1.
DEVICE constexpr int tap_between(int in, int out, int stride, int dilation, int filter) {
  const int distance = in - out * stride;
  return distance >= 0 && distance % dilation == 0 && distance / dilation < filter ? distance / dilation : -1;
}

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

  EAVES_UNROLL
  for (int dy = 0; dy < kSpanY; ++dy) {
    EAVES_UNROLL
    for (int dx = 0; dx < kSpanX; ++dx) {
      float values[kLanes];
      read_input(args, image, y0 * kStrideY + dy, x0 * kStrideX + dx, group, values);
      EAVES_UNROLL
      for (int pixel = 0; pixel < kTileY * kTileX; ++pixel) {
        const int tap_y = tap_between(dy, pixel / kTileX, kStrideY, kDilationY, kFilterY);
        const int tap_x = tap_between(dx, pixel % kTileX, kStrideX, kDilationX, kFilterX);
        if (tap_y < 0 || tap_x < 0) continue;
        EAVES_LANES(kLanes) {
          float& total = totals[pixel][lane];
          if (kWeighted)
            total += values[lane] * element(weights[tap_y * kFilterX + tap_x], lane);
          else
            total = kMaximum ? maximum(total, values[lane]) : total + values[lane];
        }
      }
    }
  }

  EAVES_UNROLL
  for (int pixel = 0; pixel < kTileY * kTileX; ++pixel) {
    const int y = y0 + pixel / kTileX, x = x0 + pixel % kTileX;
    if (y < out_height(args) && x < out_width(args))
      finish(args, image, y, x, group, totals[pixel], fetch(args, image, y, x, group));
  }
}
