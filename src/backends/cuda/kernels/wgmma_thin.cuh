// An ending of wgmma_conv.cuh that goes on through a last convolution to a few channels, such as a mask or an image.
//
// A tile is a square of 16 by 16 pixels with all the first layer's channels. From its registers comes each pixel's
// share in the results around it, one for each tap and last channel. Those meet in shared memory. The square's rim
// lacks neighbours, so squares overlap.
//
// Generated: activate(), the last layer's geometry and its epilogue. Its weights are [tap][last channel][kTileN], and
// then its bias.

constexpr int kLastTaps = kLastFilterY * kLastFilterX, kShares = kLastTaps * kLastChannels;

struct Ending {
  using RowSums = Sums<kTileN, kRun>;
  static_assert(kWarpgroups == 2 && kSubtiles == 2, "a thread for each pixel");
  static constexpr int kPixels = 16 * 16, kBytes = kShares * kPixels * 4;

  float* shares;

  DEVICE Ending(u32 memory, u32) : shares(static_cast<float*>(__cvta_shared_to_generic(memory))) {}
  DEVICE void initialize() const {}
  DEVICE void stream(const Arguments&, bool) const {}
  static DEVICE void fill_tables(const Arguments&, int) {}

  static DEVICE void synchronize() { asm volatile("bar.sync 2, 256;" ::: "memory"); }

  /// Where in the square this thread's rows lie. Its four are two halves of two subtiles side by side.
  static DEVICE int y_of(int own_row) { return threadIdx.x / 32 * 2 + own_row % 2; }
  static DEVICE int x_of(int own_row) { return own_row / 2 * 8 + threadIdx.x % 32 / 4; }

  /// Pixels outside the image are the last layer's padding.
  static DEVICE void activate_all(const Arguments& args, const Pixel& corner, TileSums& sums) {
    EAVES_UNROLL
    for (int own_row = 0; own_row < 4; ++own_row) {
      const bool inside =
          u32(corner.y + y_of(own_row)) < u32(out_height(args)) && u32(corner.x + x_of(own_row)) < u32(out_width(args));
      EAVES_UNROLL
      for (int run = 0; run < RowSums::kRuns; ++run) {
        EAVES_LANES(kRun) {
          float& sum = sums[own_row / 2].at(own_row % 2, run, lane);
          const bool exists = kChannels == kTileN || RowSums::channel_of(run) + lane < kChannels;
          sum = inside && exists ? activate(args, sum) : 0;
        }
      }
    }
  }

  /// Four threads each have a part of four rows' sums. Each returns the whole of the row that has its own number.
  static DEVICE float add_across(const float (&parts)[4]) {
    const auto add_pair = [](float even, float odd, int distance) {
      const bool keeps_odd = threadIdx.x & distance;
      return (keeps_odd ? odd : even) + __shfl_xor_sync(~0u, keeps_odd ? even : odd, distance);
    };
    return add_pair(add_pair(parts[0], parts[1], 1), add_pair(parts[2], parts[3], 1), 2);
  }

  DEVICE void deal_shares(const Arguments& args, TileSums& sums) const {
    float* const own = shares + y_of(threadIdx.x % 4) * 16 + x_of(threadIdx.x % 4);
    constexpr int kAtOnce = RowSums::kRuns > 2 ? 1 : 9;
#pragma unroll kAtOnce
    for (int share = 0; share < kShares; ++share) {
      float parts[4] = {};
      EAVES_UNROLL
      for (int run = 0; run < RowSums::kRuns; ++run) {
        const auto weights = load<kRun>(args.last + share * kTileN + RowSums::channel_of(run));
        EAVES_UNROLL
        for (int own_row = 0; own_row < 4; ++own_row)
          EAVES_LANES(kRun) parts[own_row] += sums[own_row / 2].at(own_row % 2, run, lane) * element(weights, lane);
      }
      own[share * kPixels] = add_across(parts);
    }
  }

  DEVICE void collect_shares(const Arguments& args, const Pixel& corner) const {
    const int down = threadIdx.x / 16, across = threadIdx.x % 16;
    const int y = corner.y + kLastPadY + down, x = corner.x + kLastPadX + across;
    if (down >= kSquareStepY || across >= kSquareStepX || y >= out_height(args) || x >= out_width(args)) return;
    float totals[kLastChannels];
    EAVES_LANES(kLastChannels) totals[lane] = args.last[kShares * kTileN + lane];
    EAVES_UNROLL
    for (int tap = 0; tap < kLastTaps; ++tap) {
      const int pixel = threadIdx.x + tap / kLastFilterX * 16 + tap % kLastFilterX;
      EAVES_LANES(kLastChannels) totals[lane] += shares[(tap * kLastChannels + lane) * kPixels + pixel];
    }
    EAVES_LANES(kLastChannels / kLanes)
      finish(args, corner.image, y, x, lane, totals + lane * kLanes, fetch(args, corner.image, y, x, lane));
  }

  template <class Multiply>
  DEVICE void compute(const Arguments& args, u32 first_subtile, int, TileSums& sums, Multiply multiply) {
    const Pixel corner = origin_of(args, first_subtile / 4 * 4);
    multiply([&] {
      if (threadIdx.x * 8 < kShares * kTileN) prefetch_sector(args.last + threadIdx.x * 8);
    });
    activate_all(args, corner, sums);
    if (kPersistent) synchronize();  // The tile before may still be collecting.
    deal_shares(args, sums);
    synchronize();
    collect_shares(args, corner);
  }
};
