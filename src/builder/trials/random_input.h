#pragma once

#include "ops/evaluator.h"
#include "plan/footprint.h"

namespace eaves::builder {

/// Which values a random input takes. Floats are never 0, and Float16 holds them exactly.
struct Domain {
  bool has_negative_floats;
  int64_t integer_count;       ///< Integers run from 0 to one less...
  bool has_any_bytes = false;  ///< ...but those of 8 bits, which then take all their values.
};

/// Test data for one view. Its buffer is a short pattern repeated, so a device can be filled from a small upload, and
/// the host knows every element without a download. The gaps between rows hold NaN, which a kernel must not let in.
class RandomInput {
 public:
  RandomInput(const View& view, const Bindings& sizes, const Domain& domain, uint64_t seed);

  /// The size of the buffer, with some room past the last row.
  int64_t bytes() const;
  const Tensor& pattern() const { return pattern_; }

  /// Valid while this lives.
  ops::ElementSource elements() const;

 private:
  Footprint footprint_;
  Tensor pattern_;
};

}  // namespace eaves::builder
