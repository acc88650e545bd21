// The generated epilogue of a kernel that has just one, for EpilogueOfRun.
#pragma once

struct SoleEpilogue {
  static constexpr int kLanes = ::kLanes;
  using Fetched = ::Fetched;

  static DEVICE Fetched fetch(const Arguments& args, int row, int group, bool inside) {
    return ::fetch(args, row, group, inside);
  }
  static DEVICE void finish(const Arguments& args, int row, int group, const float* totals, const Fetched& fetched) {
    ::finish(args, row, group, totals, fetched);
  }
};
