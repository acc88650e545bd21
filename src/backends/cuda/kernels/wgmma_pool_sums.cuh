// An ending of wgmma_conv.cuh that takes the maximum of 2 by 2 sums before their activation, which must never fall as
// a sum rises. That leaves a quarter of them to requantise. The two threads whose pixels lie side by side each finish
// one half of a run.
//
// Generated: kOverhangs, the pooled size, and an epilogue that holds both the activation and what follows the pool.

struct PoolEpilogue {
  static constexpr int kLanes = ::kLanes;
  using Constants = ::Constants;

  static DEVICE Constants constants(const Arguments& args, int group, bool inside) {
    return ::constants(args, group, inside);
  }
};

struct Ending {
  using Table = ConstantTable<PoolEpilogue, kChannels, kTileN>;
  static constexpr int kBytes = 0, kShare = kRun / 2;

  DEVICE Ending(u32, u32) {}
  DEVICE void initialize() const {}
  DEVICE void stream(const Arguments&, bool) const {}
  static DEVICE void fill_tables(const Arguments& args, int first_channel) { Table::fill(args, first_channel); }

  static DEVICE bool exists(u32 group) { return kChannels % kTileN == 0 || group < kChannels / kLanes; }

  static DEVICE void pool(const Arguments& args, u32 subtile, int first_channel, Sums<kTileN, kRun>& sums) {
    const Pixel origin = origin_of(args, subtile);
    const int y = origin.y + threadIdx.x % 128 / 32 * 2, x = origin.x + threadIdx.x % 32 / 4;
    const bool is_right = threadIdx.x / 4 % 2;
    const bool stores = subtile < subtiles(args) && y / 2 < pooled_height(args) && x / 2 < pooled_width(args);
    const bool has_lower = !kOverhangs || y + 1 < out_height(args),
               has_right = !kOverhangs || (x | 1) < out_width(args);
    EAVES_UNROLL
    for (int run = 0; run < sums.kRuns; ++run) {
      const auto column = [&](int lane) {
        return has_lower ? maximum(sums.at(0, run, lane), sums.at(1, run, lane)) : sums.at(0, run, lane);
      };
      Sum totals[kShare];
      EAVES_LANES(kShare) {
        const Sum front = column(lane), back = column(kShare + lane);
        const Sum own = is_right ? back : front, other = __shfl_xor_sync(~0u, is_right ? front : back, 4);
        totals[lane] = has_right ? maximum(own, other) : is_right ? other : own;
      }
      EAVES_LANES(kShare / kLanes) {
        const int in_tile = u32(sums.channel_of(run) + is_right * kShare) / kLanes + lane;
        const int group = u32(first_channel) / kLanes + in_tile;
        if (stores && exists(group))
          finish(args, origin.image, y / 2, x / 2, group, totals + lane * kLanes,
                 fetch(args, origin.image, y / 2, x / 2, group), Table()(in_tile), true);
      }
    }
  }

  template <class Multiply>
  DEVICE void compute(const Arguments& args, u32 first_subtile, int first_channel, TileSums& sums, Multiply multiply) {
    multiply([] {});
    EAVES_LANES(kSubtiles) pool(args, first_subtile + lane, first_channel, sums[lane]);
  }
};
