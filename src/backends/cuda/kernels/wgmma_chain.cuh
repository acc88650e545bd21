// An ending of wgmma_conv.cuh that goes on through one or two pointwise layers, as in a bottleneck.
//
// A tile holds all the first layer's channels, and sums are laid out as the left operand of another product. So they
// stay in registers. The second layer comes in chunks of kSecondN channels, and each chunk at once adds to the third.
// A stage of the ring holds what a chunk needs: both layers' weights, and the second one's bias unless it has 8 bits.
//
// Generated: the two layers' sizes, wgmma_second(), wgmma_third(), and the epilogues First, Second and Third.

constexpr int kTailChunks = ceil_div(kSecondChannels, kSecondN);
constexpr int kBlockRow = 64 * sizeof(Element);  // Weights come in blocks of 64 of the depth.
constexpr int kSecondBytes = ceil_div(kTileN, 64) * kSecondN * kBlockRow,
              kThirdBytes = kHasThird ? kThirdN * kBlockRow : 0;
constexpr int kTailBytes = ceil_div(kSecondBytes + kThirdBytes + (kEightBits ? 0 : 4 * kSecondN), 1024) * 1024;
constexpr bool kTailCycles = kTailStages < kTailChunks;

/// A layer's sums on their way through its epilogue. A unit is one run of one row.
template <class Epilogue, int Channels, int Columns, int Run, int TableAt>
struct Link {
  using LinkSums = Sums<Columns, Run>;
  using Unit = EpilogueOfRun<Epilogue, Channels, Columns, Run>;
  using Constants = typename Unit::Constants;
  using Table = ConstantTable<Epilogue, Channels, ceil_div(Channels, Columns) * Columns, TableAt>;
  static constexpr int kUnits = 2 * LinkSums::kRuns;  // Of a chunk.

  static DEVICE int channel_of(int unit) { return unit / kUnits * Columns + LinkSums::channel_of(unit % kUnits / 2); }

  static DEVICE void prepare(const Arguments& args, const int* rows, int unit, Unit& epilogue) {
    epilogue.prepare(args, rows[unit % 2], channel_of(unit));
  }

  static DEVICE void prefetch(const Arguments& args, const int* rows, int unit) {
    if (Unit::inside(rows[unit % 2], channel_of(unit)))
      Epilogue::prefetch(args, rows[unit % 2], u32(channel_of(unit)) / Epilogue::kLanes);
  }

  /// `constants` are kept from a run's first row for its second.
  static DEVICE void complete(const Arguments& args, const int* rows, int unit, const Unit& epilogue,
                              Constants& constants, LinkSums& sums) {
    if (unit % 2 == 0) constants.read(Table(), channel_of(unit));
    Sum values[Run];
    sums.read(unit % 2, unit % kUnits / 2, values);
    epilogue.complete(args, rows[unit % 2], channel_of(unit), values, constants);
    sums.write(unit % 2, unit % kUnits / 2, values);
  }

  static DEVICE void finish(const Arguments& args, const int* rows, LinkSums& sums) {
    constexpr int kAtOnce = least(kUnits, 4);
    Constants constants;
    EAVES_UNROLL
    for (int first = 0; first < kUnits; first += kAtOnce) {
      Unit epilogues[kAtOnce];
      EAVES_LANES(least(kAtOnce, kUnits - first)) prepare(args, rows, first + lane, epilogues[lane]);
      EAVES_LANES(least(kAtOnce, kUnits - first)) complete(args, rows, first + lane, epilogues[lane], constants, sums);
    }
  }
};

using FirstLink = Link<First, kChannels, kTileN, kRun, kTablesAt>;
using SecondLink = Link<Second, kSecondChannels, kSecondN, kSecondRun, FirstLink::Table::kEnd>;
using ThirdLink = Link<Third, kThirdChannels, kThirdN, kThirdRun, kHasThird ? SecondLink::Table::kEnd : kTablesAt>;

/// A finished layer as a left operand.
template <int Columns, int Run>
struct Operand {
  static constexpr int kSlices = Columns * sizeof(Element) / 32, kBlockSlices = kBlockRow / 32;
  u32 words[4 * kSlices];

  /// An 8-bit epilogue has packed its results already. The weights follow the order of the depth that this gives.
  DEVICE explicit Operand(Sums<Columns, Run>& sums) {
    EAVES_LANES(4 * kSlices) {
      words[lane] = kEightBits ? same_bits<u32>(sums.at(lane % 2, lane / 2 * 4 / Run, lane / 2 * 4 % Run))
                               : pack_pair<Element>(sums.values[2 * lane], sums.values[2 * lane + 1]);
    }
  }

  /// `filters` holds blocks of 64 of the depth, for `Count` * 2 channels each.
  template <int Count, class Product>
  DEVICE void multiply(Sum (&sums)[Count], u32 filters, Product product) {
    pin(words);
    pin(sums);
    begin_products();
    EAVES_LANES(kSlices)
      product(sums, words + 4 * lane,
              shifted(describe_operand<kBlockRow>(filters),
                      lane / kBlockSlices * Count * 2 * kBlockRow + lane % kBlockSlices * 32));
    commit_products();
    wait_for_products<0>();
    pin(sums);
  }
};

struct Ending {
  using TailRing = Ring<kTailStages, kTailBytes>;
  static constexpr int kBytes = TailRing::kBytes;

  TailRing ring;

  DEVICE Ending(u32 memory, u32 barriers) : ring{memory, barriers} {}
  DEVICE void initialize() const { ring.initialize(32 * kWarps); }

  static DEVICE void fill_tables(const Arguments& args, int) {
    FirstLink::Table::fill(args, 0);
    SecondLink::Table::fill(args, 0);
    if constexpr (kHasThird) ThirdLink::Table::fill(args, 0);
  }

  DEVICE void stream(const Arguments& args, bool first_tile) {
    if (!kTailCycles && !first_tile) return;
#pragma unroll 1
    for (int chunk = 0; chunk < kTailChunks; ++chunk) {
      if (kTailCycles) ring.wait_until_empty();
      ring.full().arrive_expecting(kTailBytes);
      copy_bytes(ring.buffer(), args.tail + chunk * kTailBytes, kTailBytes, ring.full());
      ring.advance();
    }
  }

  /// A template, since a second layer that ends the chain may have too few columns for an Operand.
  template <int Columns>
  DEVICE void add_to_third(Sums<Columns, kSecondRun>& second, ThirdLink::LinkSums& third) const {
    Operand<Columns, kSecondRun>(second).multiply(third.values, ring.buffer() + kSecondBytes,
                                                  [](auto... operands) { wgmma_third(operands...); });
  }

  template <class Multiply>
  DEVICE void compute(const Arguments& args, u32 subtile, int, TileSums& sums, Multiply multiply) {
    constexpr int kUnits = kTailChunks * SecondLink::kUnits;
    const int rows[2] = {row_of(args, subtile, 0), row_of(args, subtile, 1)};
    SecondLink::Unit epilogues[kUnits];
    // Memory is idle during the first layer, so all that the registers cannot hold of a residual goes into the cache.
    multiply([&] {
      EAVES_LANES(kFetchAhead) SecondLink::prepare(args, rows, lane, epilogues[lane]);
      EAVES_LANES(kUnits - kFetchAhead) SecondLink::prefetch(args, rows, kFetchAhead + lane);
    });
    FirstLink::finish(args, rows, sums[0]);
    Operand<kTileN, kRun> first(sums[0]);
    SecondLink::Constants constants;

    ThirdLink::LinkSums third;
    if constexpr (kHasThird) third.start_from(reinterpret_cast<const float*>(args.tail + kTailChunks * kTailBytes));
    if (!kTailCycles) ring.stage = ring.parity = 0;
    EAVES_UNROLL
    for (int chunk = 0; chunk < kTailChunks; ++chunk) {
      ring.wait_until_full();
      SecondLink::LinkSums second;
      second.start_from(
          static_cast<const float*>(__cvta_shared_to_generic(ring.buffer() + kSecondBytes + kThirdBytes)));
      first.multiply(second.values, ring.buffer(), [](auto... operands) { wgmma_second(operands...); });
      EAVES_LANES(SecondLink::kUnits) {
        const int unit = chunk * SecondLink::kUnits + lane;
        SecondLink::complete(args, rows, unit, epilogues[unit], constants, second);
        if (const int later = unit + kFetchAhead; later < kUnits)
          SecondLink::prepare(args, rows, later, epilogues[later]);
      }
      if constexpr (kHasThird) add_to_third(second, third);
      if (kTailCycles) ring.empty().arrive();  // Each thread has read its own part of the bias from the stage.
      ring.advance();
    }
    if constexpr (kHasThird) ThirdLink::finish(args, rows, third);
  }
};
