// The sums of a warp's 16 rows, as mma.sync and wgmma both lay them out.
//
// A thread holds rows lane / 4 and lane / 4 + 8 (its two "halves"), and two adjacent columns of every eight. The
// weights' channels are permuted when they are packed, so that those columns are runs of adjacent channels, and each
// run is stored at once.

template <int Columns, int Run>
struct Sums {
  static constexpr int kRuns = Columns / (4 * Run);  // In each of a thread's rows.
  Sum values[Columns / 2];

  /// The first channel of one of this thread's runs, within the tile.
  static DEVICE int channel_of(int run) { return (4 * run + threadIdx.x % 4) * Run; }

  DEVICE Sum& at(int half, int run, int lane) { return values[2 * Run * run + lane / 2 * 4 + 2 * half + lane % 2]; }

  /// An 8-bit layer has its bias in the epilogue.
  DEVICE void start_from(const float* bias, bool wanted = true) {
    EAVES_UNROLL
    for (int run = 0; run < kRuns; ++run) {
      const auto vector = load<Run>(bias + channel_of(run), wanted && !kEightBits);
      EAVES_LANES(Run) at(0, run, lane) = at(1, run, lane) = element(vector, lane);
    }
  }

  DEVICE void read(int half, int run, Sum* sums) {
    EAVES_LANES(Run) sums[lane] = at(half, run, lane);
  }
  DEVICE void write(int half, int run, const Sum* sums) {
    EAVES_LANES(Run) at(half, run, lane) = sums[lane];
  }
};

/// The epilogue of one run, in the pieces that `Epilogue` takes. A negative row lies outside the result.
template <class Epilogue, int Channels, int Columns, int Run>
struct EpilogueOfRun {
  static constexpr int kPiece = Epilogue::kLanes, kPieces = Run / kPiece;
  typename Epilogue::Fetched fetched[kPieces];

  static DEVICE bool inside(int row, int channel) {
    return row >= 0 && (Channels % Columns == 0 || channel < Channels);
  }

  /// What all rows share, such as an 8-bit layer's scales. Where there are any, kernels go through a run's rows first.
  struct Constants {
    typename Epilogue::Constants pieces[kPieces];

    /// `source(group)` gives a piece's.
    template <class Source>
    DEVICE void read(Source source, int channel) {
      EAVES_LANES(kPieces) pieces[lane] = source(u32(channel) / kPiece + lane);
    }
  };

  DEVICE void prepare(const Arguments& args, int row, int channel) {
    EAVES_LANES(kPieces)
      fetched[lane] = Epilogue::fetch(args, row, u32(channel) / kPiece + lane, inside(row, channel + lane * kPiece));
  }

  template <class Total>
  DEVICE void complete(const Arguments& args, int row, int channel, Total* sums, const Constants& constants) const {
    EAVES_LANES(kPieces) {
      const bool wanted = inside(row, channel + lane * kPiece);
      const int group = u32(channel) / kPiece + lane;
      // Requantising takes so many instructions that they are worth keeping free of branches. Only the store is not
      // made.
      if (kEightBits)
        Epilogue::finish(args, max(row, 0), inside(0, channel + lane * kPiece) ? group : 0, sums + lane * kPiece,
                         fetched[lane], constants.pieces[lane], wanted);
      else if (wanted)
        Epilogue::finish(args, row, group, sums + lane * kPiece, fetched[lane], constants.pieces[lane], true);
    }
  }
};
