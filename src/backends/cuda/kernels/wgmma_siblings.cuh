// An ending of wgmma_conv.cuh for layers that read one input. Their channels follow each other as those of one layer,
// each starting at a multiple of 32, so that a warp's run belongs to one of them.
//
// Generated: kLanes, and EAVES_SIBLINGS, which lists each one's Sibling.

template <class Epilogue, int First, int Channels>
struct Sibling {
  static DEVICE void finish(const Arguments& args, int row, int group, const Sum* totals) {
    const u32 own = group - First / kLanes;
    if (own >= Channels / kLanes) return;
    Sum values[kLanes];
    EAVES_LANES(kLanes) values[lane] = totals[lane];
    Epilogue::finish(args, row, own, values, Epilogue::fetch(args, row, own), Epilogue::constants(args, own));
  }
};

template <class... Siblings>
DEVICE void finish_one_of(const Arguments& args, int row, int group, const Sum* totals) {
  (Siblings::finish(args, row, group, totals), ...);
}

struct Fetched {};
DEVICE Fetched fetch(const Arguments&, int, int, bool) { return {}; }
struct Constants {};
DEVICE Constants constants(const Arguments&, int, bool) { return {}; }
DEVICE void warm(const Arguments&, int) {}
DEVICE void finish(const Arguments& args, int row, int group, const Sum* totals, const Fetched&, const Constants&) {
  finish_one_of<EAVES_SIBLINGS>(args, row, group, totals);
}

#include "wgmma_store.cuh"
