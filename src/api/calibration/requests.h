// From the user's samples to requests that a network takes.
#pragma once

#include "api/calibration/study.h"

namespace eaves::api {

/// Checks samples, and regroups their rows into batches of a size that the network takes.
class Batcher {
 public:
  using Sink = std::function<void(const Sample& request)>;

  Batcher(const Study& study, Sink sink);

  /// The sample under the inputs' own names, in their types and ranks. Refuses all that does not fit, by its name.
  Sample checked(const Sample& sample) const;

  /// Takes a checked sample, and passes on the requests that are complete.
  void add(const Sample& sample);
  /// Fills the last batch by repeating its rows.
  void flush();

  /// The rows that add() has taken.
  int64_t rows() const { return rows_; }

 private:
  Tensor fitted(const Sample& sample, const Tensor& given, const TensorInfo& input) const;
  /// The inputs whose first axis has a size that the network does not take.
  std::vector<const TensorInfo*> misfits(const Sample& sample) const;

  std::vector<TensorInfo> inputs_;
  bool has_other_inputs_;  ///< Sequences and the like, which pass as they are.
  Sink sink_;
  int64_t rows_ = 0;
  /// The batch that is being filled.
  Sample batch_;
  std::vector<const TensorInfo*> batched_;
  int64_t filled_ = 0;
};

}  // namespace eaves::api
