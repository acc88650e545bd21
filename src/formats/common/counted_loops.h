// Exporters spell a loop over a batch with counters and a condition. Finding its trip count lets the passes unroll or
// vectorise it, and spares a run that only counts.
#pragma once

#include "formats/common/size_arithmetic.h"

namespace eaves::formats {

/// The carried integers of a Loop's body that go up by one in each iteration, from a known start.
class Counters {
 public:
  /// `body` has its condition and its carried values as outputs. `firsts` are those values before the loop.
  Counters(Graph& body, std::span<Value* const> firsts);

  size_t size() const { return counters_.size(); }

  /// Whether an integer of the body is `first` in the first iteration, and one more in each next.
  bool counts_from(const Value& scalar, const Expr& first) const;

  /// How often the loop runs, if the sizes tell. `most` and `starts` are its first two operands.
  std::optional<Expr> trips(const Value& most, const Value& starts) const;

  /// Makes the body compute its counters from the iteration's number, and leave it to the trip count to end the loop.
  void simplify_body() const;

 private:
  std::optional<Expr> value_of(const Value& scalar, const Expr& iteration) const;

  Graph& body_;
  std::vector<std::pair<Value*, Expr>> counters_;  ///< Each input of the body that is one, and its start.
};

}  // namespace eaves::formats
