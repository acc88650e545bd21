// An ending of wgmma_conv.cuh that normalises each row over its channels, as a layer norm or a softmax does. The rows
// stay in registers. Where they span several tiles, those are a cluster, and each warp swaps its totals with the warps
// that hold the same rows.
//
// Generated: the layer's epilogue First; term(), whose passes see the totals of the earlier ones; normalized(),
// write_result() and perhaps write_codes(). Bit i of kMaxima says that pass i takes the maximum, not the sum.

constexpr int kOwnRows = 2 * kSubtiles;

DEVICE float combine(int pass, float a, float b) { return kMaxima >> pass & 1 ? maximum(a, b) : a + b; }

/// One warp's mailboxes. Two in turn are enough: whoever writes to one again has had the answer to the other.
struct Exchange {
  static constexpr int kLetterBytes = 8 * 16, kBoxBytes = kTilesN * kLetterBytes;

  u32 boxes, barriers;
  u32 turn = 0;

  /// Combines the blocks' totals in their order, so that all get the same bits.
  DEVICE void combine_blocks(int pass, float (&totals)[4]) {
    const u32 thread = threadIdx.x % 32, own_line = boxes + turn % 2 * kBoxBytes + thread / 4 * 16;
    const Barrier arrived{barriers + turn % 2 * 8};
    if (thread == 0) arrived.arrive_expecting(kBoxBytes);
    for (u32 to = thread % 4; to < kTilesN; to += 4)
      send_quad(own_line + blockIdx.x % kTilesN * kLetterBytes, to, totals, arrived);
    arrived.wait(turn++ / 2 % 2);
    EAVES_UNROLL
    for (int sender = 0; sender < kTilesN; ++sender) {
      const float4 quad = load_shared_quad(own_line + sender * kLetterBytes);
      const float theirs[] = {quad.x, quad.y, quad.z, quad.w};
      EAVES_LANES(kOwnRows) totals[lane] = sender == 0 ? theirs[lane] : combine(pass, totals[lane], theirs[lane]);
    }
  }
};

struct Ending {
  using Table = ConstantTable<First, kChannels, kTileN>;
  using Unit = EpilogueOfRun<First, kChannels, kTileN, kRun>;  // One run of one row.
  using RowSums = Sums<kTileN, kRun>;
  static constexpr int kRuns = RowSums::kRuns, kUnits = kOwnRows * kRuns, kPiece = First::kLanes;
  static constexpr int kBytes = kTilesN > 1 ? kWarps * 2 * Exchange::kBoxBytes : 0;

  Exchange exchange;
  u32 all_barriers;

  DEVICE Ending(u32 memory, u32 barriers)
      : exchange{memory + threadIdx.x / 32 * 2 * Exchange::kBoxBytes, barriers + threadIdx.x / 32 * 16},
        all_barriers(barriers) {}

  DEVICE void initialize() const {
    if (kTilesN > 1 && threadIdx.x % 32 < 2 * kWarps) Barrier{all_barriers + threadIdx.x % 32 * 8}.initialize(1);
  }
  DEVICE void stream(const Arguments&, bool) const {}
  static DEVICE void fill_tables(const Arguments& args, int first_channel) { Table::fill(args, first_channel); }

  /// Calls `visit(own_row, group, values)` for each piece of the result that this thread holds. It may change them.
  template <class Visit>
  static DEVICE void for_each_piece(const int* rows, int first_channel, TileSums& sums, Visit visit) {
    EAVES_UNROLL
    for (int unit = 0; unit < kUnits; ++unit) {
      const int own_row = unit % kOwnRows, channel = first_channel + RowSums::channel_of(unit / kOwnRows);
      const auto held = [&](int lane) -> Sum& { return sums[own_row / 2].at(own_row % 2, unit / kOwnRows, lane); };
      float values[kRun];
      EAVES_LANES(kRun) values[lane] = same_bits<float>(held(lane));
      EAVES_LANES(kRun / kPiece) {
        if (Unit::inside(rows[own_row], channel + lane * kPiece))
          visit(own_row, u32(channel) / kPiece + lane, values + lane * kPiece);
      }
      EAVES_LANES(kRun) held(lane) = same_bits<Sum>(values[lane]);
    }
  }

  template <class Multiply>
  static DEVICE void finish_layer(const Arguments& args, const int* rows, int first_channel, TileSums& sums,
                                  Multiply multiply) {
    const auto channel = [&](int unit) { return first_channel + RowSums::channel_of(unit / kOwnRows); };
    Unit::Constants constants;
    Unit epilogues[kUnits];
    multiply([&] {
      EAVES_LANES(kFetchAhead) epilogues[lane].prepare(args, rows[lane % kOwnRows], channel(lane));
    });
    EAVES_UNROLL
    for (int unit = 0; unit < kUnits; ++unit) {
      if (unit % kOwnRows == 0) constants.read(Table(), RowSums::channel_of(unit / kOwnRows));
      Sum values[kRun];
      RowSums& own = sums[unit % kOwnRows / 2];
      own.read(unit % 2, unit / kOwnRows, values);
      epilogues[unit].complete(args, rows[unit % kOwnRows], channel(unit), values, constants);
      own.write(unit % 2, unit / kOwnRows, values);
      if (const int later = unit + kFetchAhead; later < kUnits)
        epilogues[later].prepare(args, rows[later % kOwnRows], channel(later));
    }
  }

  template <class Multiply>
  DEVICE void compute(const Arguments& args, u32 first_subtile, int first_channel, TileSums& sums, Multiply multiply) {
    int rows[kOwnRows];
    EAVES_LANES(kOwnRows) rows[lane] = row_of(args, first_subtile + lane / 2, lane % 2);
    finish_layer(args, rows, first_channel, sums, multiply);
    // A row outside the result computes as the first one, which spares a test at each step, and is not stored.
    int valid_rows[kOwnRows];
    EAVES_LANES(kOwnRows) valid_rows[lane] = max(rows[lane], 0);

    float totals[kOwnRows][kPasses] = {};
    EAVES_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      float partial[4];
      EAVES_LANES(4) partial[lane] = kMaxima >> pass & 1 ? __int_as_float(0xff800000) : 0;
      for_each_piece(valid_rows, first_channel, sums, [&](int own_row, int group, const float* values) {
        float terms[kPiece];
        term(args, valid_rows[own_row], group, totals[own_row], values, pass, terms);
        EAVES_LANES(kPiece) partial[own_row] = combine(pass, partial[own_row], terms[lane]);
      });
      EAVES_UNROLL
      for (int distance = 1; distance < 4; distance *= 2)
        EAVES_LANES(kOwnRows)
          partial[lane] = combine(pass, partial[lane], __shfl_xor_sync(~0u, partial[lane], distance));
      if (kTilesN > 1) exchange.combine_blocks(pass, partial);
      EAVES_LANES(kOwnRows) totals[lane][pass] = partial[lane];
    }

    // No load of a gain has to wait behind a store.
    for_each_piece(valid_rows, first_channel, sums, [&](int own_row, int group, float* values) {
      normalized(args, valid_rows[own_row], group, totals[own_row], values, values);
    });
    for_each_piece(rows, first_channel, sums, [&](int own_row, int group, const float* values) {
      write_result(args, rows[own_row], group, totals[own_row], values);
#if EAVES_ALSO_QUANTISES
      write_codes(args, rows[own_row], group, totals[own_row], values);
#endif
    });
  }
};
