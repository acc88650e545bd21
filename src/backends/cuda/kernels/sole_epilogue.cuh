// The generated epilogue of a kernel that has just one, for EpilogueOfRun.

// The namespace of the generated code: the global one, unless it is one part of a launch.
#ifndef EAVES_PART
#define EAVES_PART
#endif

struct SoleEpilogue {
  static constexpr int kLanes = EAVES_PART::kLanes;
  using Fetched = EAVES_PART::Fetched;
  using Constants = EAVES_PART::Constants;

  static DEVICE Fetched fetch(const Arguments& args, int row, int group, bool inside) {
    return EAVES_PART::fetch(args, row, group, inside);
  }
  static DEVICE Constants constants(const Arguments& args, int group, bool inside) {
    return EAVES_PART::constants(args, group, inside);
  }

  template <class Total>
  static DEVICE void finish(const Arguments& args, int row, int group, const Total* totals, const Fetched& fetched,
                            const Constants& constants, bool wanted) {
    EAVES_PART::finish(args, row, group, totals, fetched, constants, wanted);
  }
};
