// An ending of wgmma_conv.cuh that pools 2 by 2 pixels. In a subtile of 8 by 8, a thread's two rows are pixels above
// each other, and the two beside them are four threads further on.
//
// Generated: kMaximum, activate(), the pooled size, and the pool's epilogue.

struct Ending {
  static constexpr int kBytes = 0;

  DEVICE Ending(u32, u32) {}
  DEVICE void initialize() const {}
  DEVICE void stream(const Arguments&, bool) const {}
  static DEVICE void fill_tables(const Arguments&, int) {}

  static DEVICE float combine(float a, float b) { return kMaximum ? maximum(a, b) : a + b; }

  static DEVICE void pool(const Arguments& args, u32 subtile, int first_channel, Sums<kTileN, kRun>& sums) {
    const Pixel origin = origin_of(args, subtile);
    const int y = origin.y + threadIdx.x % 128 / 32 * 2, x = origin.x + threadIdx.x % 32 / 4;
    const bool stores =
        x % 2 == 0 && subtile < subtiles(args) && y / 2 < pooled_height(args) && x / 2 < pooled_width(args);
    const auto activated = [&](int half, float sum) {
      const bool exists = !kOverhangs || (y + half < out_height(args) && x < out_width(args));
      return exists ? activate(args, sum) : kMaximum ? __int_as_float(0xff800000) : 0;
    };
    EAVES_UNROLL
    for (int run = 0; run < sums.kRuns; ++run) {
      float totals[kRun];
      EAVES_LANES(kRun) {
        const float column = combine(activated(0, sums.at(0, run, lane)), activated(1, sums.at(1, run, lane)));
        totals[lane] = combine(column, __shfl_xor_sync(~0u, column, 4));
      }
      EAVES_LANES(kRun / kLanes) {
        const int group = u32(first_channel + sums.channel_of(run)) / kLanes + lane;
        if (stores && (kChannels % kTileN == 0 || group < kChannels / kLanes))
          finish(args, origin.image, y / 2, x / 2, group, totals + lane * kLanes,
                 fetch(args, origin.image, y / 2, x / 2, group));
      }
    }
  }

  template <class Multiply>
  DEVICE void compute(const Arguments& args, u32 first_subtile, int first_channel, TileSums& sums, Multiply multiply) {
    multiply([] {});
    EAVES_LANES(kSubtiles) pool(args, first_subtile + lane, first_channel, sums[lane]);
  }
};
