// How large values can grow, judged from the nodes' expressions alone.
#pragma once

#include <unordered_map>
#include <unordered_set>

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

  /// Marks codes, or sums of their products. Once scaled, they are ordinary activations.
  void set_quantized(const Value& value) {
    set(value, {Level::Narrow});
    quantized_.insert(&value);
  }
  bool is_quantized(const Value& value) const { return quantized_.contains(&value); }

  /// Sets those of a node's results from those of its operands.
  void infer(const Node& node);

 private:
  Magnitude of_contraction(const Node& node);
  Magnitude of_any_operand(const Node& node);
  void infer_from_parts(const Node& node);

  std::unordered_map<const Value*, Magnitude> known_;
  std::unordered_set<const Value*> quantized_;
};

}  // namespace eaves::builder
