// What an 8-bit layer's epilogue reads by channel, such as its scales, kept in shared memory. From the cache each run
// would wait longer for them than it takes to compute. A block of such a layer keeps to its channels.
//
// Generated: kTablesAt and kTablesEnd, the room for all tables.

/// The Constants of `Columns` channels, `At` bytes into the dynamic shared memory.
template <class Epilogue, int Channels, int Columns, int At = kTablesAt>
struct ConstantTable {
  using Constants = typename Epilogue::Constants;
  // Each vector of all groups lies together, so that neighbouring threads read different banks.
  using Piece = Access<sizeof(Constants) % 16 == 0 ? 16 : 4>;
  static constexpr int kGroups = Columns / Epilogue::kLanes,
                       kPieces = kEightBits ? sizeof(Constants) / sizeof(Piece) : 0;
  static constexpr int kEnd = At + ceil_div(kPieces * kGroups * sizeof(Piece), 16) * 16;
  static_assert(kEnd <= kTablesEnd, "the tactic leaves too little room");

  static DEVICE Piece& piece_at(int piece, int group) {
    extern __shared__ __align__(1024) char memory[];
    return reinterpret_cast<Piece*>(memory + At)[piece * kGroups + group];
  }

  /// Called by all multiplying threads.
  static DEVICE void fill(const Arguments& args, int first_channel) {
#pragma unroll 1
    for (int group = threadIdx.x; kPieces > 0 && group < kGroups; group += 32 * kWarps) {
      const int in_layer = u32(first_channel) / Epilogue::kLanes + group;
      const Constants constants = Epilogue::constants(args, in_layer, in_layer < Channels / Epilogue::kLanes);
      EAVES_LANES(kPieces) piece_at(lane, group) = Piece::take(reinterpret_cast<const u32*>(&constants), lane);
    }
  }

  /// `group` counts from the table's first channel.
  DEVICE Constants operator()(int group) const {
    Constants constants;
    EAVES_LANES(kPieces) {
      const Piece piece = piece_at(lane, group);
      piece.put(reinterpret_cast<u32*>(&constants), lane);
    }
    return constants;
  }
};
