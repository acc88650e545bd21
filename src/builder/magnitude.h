// How large values can grow, judged from the nodes' expressions alone.
#pragma once

#include <unordered_map>

#include "ir/graph.h"

namespace eaves::builder {

/// How well Float16 would serve a value, from best to worst.
enum class Level {
  Narrow,  ///< An ordinary activation.
  Wide,    ///< Taken to be in range, but arithmetic on it may need all its digits.
  Large,   ///< May be out of range.
};

struct Magnitude {
  Level level = Level::Wide;
  /// Bounds that hold for any input.
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
};

/// The magnitudes of one graph's values. Those that were never set are Wide, as inputs are.
class Magnitudes {
 public:
  Magnitude of(const Value& value);
  void set(const Value& value, const Magnitude& magnitude) { known_[&value] = magnitude; }

  /// Sets those of a node's results from those of its operands.
  void infer(const Node& node);

 private:
  Magnitude of_contraction(const Node& node);
  Magnitude of_any_operand(const Node& node);
  void infer_from_parts(const Node& node);

  std::unordered_map<const Value*, Magnitude> known_;
};

}  // namespace eaves::builder
