// The generated epilogue of a kernel that has just one, for EpilogueOfRun.

// The namespace of the generated code: the global one, unless it is one part of a launch.
#ifndef EAVES_PART
#define EAVES_PART
#endif

struct SoleEpilogue {
  static constexpr int kLanes = EAVES_PART::kLanes;
  using Fetched = EAVES_PART::Fetched;

  static DEVICE Fetched fetch(const Arguments& args, int row, int group, bool inside) {
    return EAVES_PART::fetch(args, row, group, inside);
  }
  static DEVICE void finish(const Arguments& args, int row, int group, const float* totals, const Fetched& fetched) {
    EAVES_PART::finish(args, row, group, totals, fetched);
  }
};
