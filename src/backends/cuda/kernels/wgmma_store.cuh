// The plain ending of wgmma_conv.cuh: the sums go through the layer's epilogue, after any split depth has been added
// up.
//
// Generated: kFetchAhead and the epilogue.

#include "accumulators.cuh"
#include "cluster_sum.cuh"

struct Ending {
  using Table = ConstantTable<SoleEpilogue, kChannels, kTileN>;
  using Order = Units<2 * kSubtiles>;
  static constexpr int kUnits = Order::kCount;
  using Partials = ClusterSum<kSplit, kWarps, kUnits, kRun>;
  static constexpr int kBytes = Partials::kBytes;

  Partials partials;

  DEVICE Ending(u32 memory, u32 barriers) : partials{memory, {barriers}, int(blockIdx.x % kCluster)} {}

  DEVICE void initialize() const {
    if (kSplit > 1 && threadIdx.x % 32 == 0) partials.initialize();
  }
  DEVICE void stream(const Arguments&, bool) const {}
  static DEVICE void fill_tables(const Arguments& args, int first_channel) { Table::fill(args, first_channel); }

  template <class Multiply>
  DEVICE void compute(const Arguments& args, u32 first_subtile, int first_channel, TileSums& sums, Multiply multiply) {
    int rows[2 * kSubtiles];
    EAVES_LANES(2 * kSubtiles) rows[lane] = row_of(args, first_subtile + lane / 2, lane % 2);
    const auto row = [&](int unit) { return partials.is_mine(unit) ? rows[Order::row_of(unit)] : -1; };
    const auto channel = [&](int unit) { return first_channel + Accumulators::channel_of(Order::run_of(unit)); };
    const auto read = [&](int unit, Sum* values) {
      sums[Order::row_of(unit) / 2].read(Order::row_of(unit) % 2, Order::run_of(unit), values);
    };

    // What the epilogue reads, such as a residual, is fetched kFetchAhead units before its use.
    RunEpilogue epilogues[kUnits];
    multiply([&] {
      EAVES_LANES(kFetchAhead) epilogues[lane].prepare(args, row(lane), channel(lane));
    });
    RunEpilogue::Constants constants;
    Sum values[kRun];
    if (kSplit > 1) {
      EAVES_LANES(kUnits) {
        read(lane, values);
        partials.send(lane, values);
      }
      partials.wait();
    }
    EAVES_UNROLL
    for (int unit = 0; unit < kUnits; ++unit) {
      if (Order::row_of(unit) == 0) constants.read(Table(), Accumulators::channel_of(Order::run_of(unit)));
      if (partials.is_mine(unit)) {
        kSplit > 1 ? partials.receive(unit, values) : read(unit, values);
        epilogues[unit].complete(args, row(unit), channel(unit), values, constants);
      }
      if (const int later = unit + kFetchAhead; later < kUnits)
        epilogues[later].prepare(args, row(later), channel(later));
    }
  }
};
