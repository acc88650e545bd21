// An ending of wgmma_conv.cuh for layers that read one input. Their channels follow each other as those of one layer,
// each starting at a multiple of 32, so that a warp's run belongs to one of them.
//
// Generated: kLanes, and EAVES_SIBLINGS, which lists each one's Sibling.

template <class Epilogue, int First, int Channels>
struct Sibling {
  using Own = typename Epilogue::Constants;

  static DEVICE void read_constants(const Arguments& args, int group, u32* words) {
    const u32 own = group - First / kLanes;
    if (own >= Channels / kLanes) return;
    const Own constants = Epilogue::constants(args, own);
    memcpy(words, &constants, sizeof(Own) / 4 * 4);
  }

  static DEVICE void finish(const Arguments& args, int row, int group, const Sum* totals, const u32* words,
                            bool wanted) {
    const u32 own = group - First / kLanes;
    if (own >= Channels / kLanes) return;
    Sum values[kLanes];
    EAVES_LANES(kLanes) values[lane] = totals[lane];
    Own constants;
    memcpy(&constants, words, sizeof(Own) / 4 * 4);
    Epilogue::finish(args, row, own, values, Epilogue::fetch(args, row, own), constants, wanted);
  }
};

template <class... Siblings>
struct Family {
  static constexpr int constant_words() {
    int most = 1;
    ((most = sizeof(typename Siblings::Own) / 4 > most ? sizeof(typename Siblings::Own) / 4 : most), ...);
    return most;
  }
  static DEVICE void read_constants(const Arguments& args, int group, u32* words) {
    (Siblings::read_constants(args, group, words), ...);
  }
  static DEVICE void finish(const Arguments& args, int row, int group, const Sum* totals, const u32* words,
                            bool wanted) {
    (Siblings::finish(args, row, group, totals, words, wanted), ...);
  }
};
using All = Family<EAVES_SIBLINGS>;

struct Fetched {};
DEVICE Fetched fetch(const Arguments&, int, int, bool) { return {}; }

/// Those of whichever layer a group belongs to.
struct Constants {
  u32 words[All::constant_words()];
};
DEVICE Constants constants(const Arguments& args, int group, bool) {
  Constants constants = {};
  All::read_constants(args, group, constants.words);
  return constants;
}

DEVICE void finish(const Arguments& args, int row, int group, const Sum* totals, const Fetched&,
                   const Constants& constants, bool wanted) {
  All::finish(args, row, group, totals, constants.words, wanted);
}

#include "wgmma_store.cuh"
