// An ending of thin_input.cuh that takes the maximum over windows. A tile is what lies under kPooledY by kPooledX of
// them, so tiles overlap where windows do. It passes through shared memory as Elements.
//
// Generated: the pool's geometry, activate() for kActivatedLanes channels, and the pool's epilogue.

struct Ending {
  static constexpr int kGroups = kTileN / 8;
  using Pixel = Element[kTileN + 8];

  Pixel* pixels;

  DEVICE explicit Ending(void* memory) : pixels(static_cast<Pixel*>(memory)) {}

  static DEVICE int tiles_down(const Arguments& args) { return ceil_div(pooled_height(args), kPooledY); }
  static DEVICE int tiles_across(const Arguments& args) { return ceil_div(pooled_width(args), kPooledX); }
  static DEVICE Tile tile_at(int image, int down, int across) {
    return {image, down * kPooledY * kPoolStrideY - kPoolPadY, across * kPooledX * kPoolStrideX - kPoolPadX};
  }

  DEVICE void take_row(const Arguments& args, const Tile& tile, u32 pixel, int first_channel, Accumulators& sums,
                       int half) const {
    constexpr u32 kMinusInfinities = kBf16 ? 0xff80ff80 : 0xfc00fc00;
    const bool exists = tile.y + pixel / kTileX < out_height(args) && tile.x + pixel % kTileX < out_width(args);
    EAVES_UNROLL
    for (int run = 0; run < Accumulators::kRuns; ++run) {
      Access<2 * kRun> halves;
      EAVES_LANES(kRun / 2) halves.words[lane] = kMinusInfinities;
      // Under one condition, a ReLU and the packing become one instruction.
      if (exists) {
        float values[kRun];
        sums.read(half, run, values);
        const int first_group = u32(first_channel + Accumulators::channel_of(run)) / kActivatedLanes;
        EAVES_LANES(kRun / kActivatedLanes)
          activate(args, min(first_group + lane, kChannels / kActivatedLanes - 1), values + lane * kActivatedLanes);
        EAVES_LANES(kRun / 2) halves.words[lane] = pack_pair<Element>(values[2 * lane], values[2 * lane + 1]);
      }
      reinterpret_cast<Access<2 * kRun>&>(pixels[pixel][Accumulators::channel_of(run)]) = halves;
    }
  }

  DEVICE void finish_tile(const Arguments& args, const Tile& tile, int first_channel) const {
#pragma unroll 1
    for (u32 item = threadIdx.x; item < kPooledY * kPooledX * kGroups; item += kThreads) {
      const int group = item % kGroups, across = item / kGroups % kPooledX, down = item / kGroups / kPooledX;
      const Pixel* corner = pixels + down * kPoolStrideY * kTileX + across * kPoolStrideX;
      auto largest = load<8>(corner[0] + 8 * group);
      EAVES_UNROLL
      for (int tap = 1; tap < kPoolY * kPoolX; ++tap) {
        const auto next = load<8>(corner[tap / kPoolX * kTileX + tap % kPoolX] + 8 * group);
#if __CUDA_ARCH__ >= 800
        EAVES_LANES(4) {
          if (kBf16)
            asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(largest.words[lane]) : "r"(next.words[lane]));
          else
            asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(largest.words[lane]) : "r"(next.words[lane]));
        }
#else
        float larger[8];
        EAVES_LANES(8) larger[lane] = maximum(element(largest, lane), element(next, lane));
        pack(largest, larger);
#endif
      }
      float totals[8];
      EAVES_LANES(8) totals[lane] = element(largest, lane);
      const int y = u32(tile.y + kPoolPadY) / kPoolStrideY + down, x = u32(tile.x + kPoolPadX) / kPoolStrideX + across;
      EAVES_LANES(8 / kLanes) {
        const int piece = u32(first_channel + 8 * group) / kLanes + lane;
        if (y < pooled_height(args) && x < pooled_width(args) && piece < kChannels / kLanes)
          finish(args, tile.image, y, x, piece, totals + lane * kLanes, fetch(args, tile.image, y, x, piece));
      }
    }
  }
};
