// The plain ending of thin_input.cuh: each row goes through the layer's epilogue.

#include "sole_epilogue.cuh"

struct Ending {
  DEVICE explicit Ending(void*) {}

  static DEVICE int tiles_down(const Arguments& args) { return ceil_div(out_height(args), kTileY); }
  static DEVICE int tiles_across(const Arguments& args) { return ceil_div(out_width(args), kTileX); }
  static DEVICE Tile tile_at(int image, int down, int across) { return {image, down * kTileY, across * kTileX}; }

  DEVICE void take_row(const Arguments& args, const Tile& tile, u32 pixel, int first_channel, Accumulators& sums,
                       int half) const {
    const int y = tile.y + pixel / kTileX, x = tile.x + pixel % kTileX;
    const int row =
        y < out_height(args) && x < out_width(args) ? (tile.image * out_height(args) + y) * out_width(args) + x : -1;
    EAVES_UNROLL
    for (int run = 0; run < Accumulators::kRuns; ++run) {
      const int channel = first_channel + Accumulators::channel_of(run);
      float values[kRun];
      sums.read(half, run, values);
      EpilogueOfRun<SoleEpilogue, kChannels, kTileN, kRun> epilogue;
      epilogue.prepare(args, row, channel);
      epilogue.complete(args, row, channel, values, {});
    }
  }

  DEVICE void finish_tile(const Arguments&, const Tile&, int) const {}
};
