#pragma once

#include <unordered_map>

#include "ir/graph.h"

namespace eaves::explain {

/// What lowering made of each source node.
class Census {
 public:
  struct Entry {
    std::string op;
    double flops = 0;
    bool is_constant = true;  ///< Whether it depends on weights and sizes alone.
    bool only_moves = true;
    bool loops = false;
    bool suppresses = false;  ///< Whether it is non-maximum suppression.
  };

  Census(const Graph& lowered, const Bindings& sizes);

  /// Null if nothing came of it.
  const Entry* find(const std::string& name) const;

  /// The elements of the floating-point constants.
  int64_t parameters() const { return parameters_; }

 private:
  void survey(const Graph& graph, const Bindings& sizes);

  std::unordered_map<std::string, Entry> entries_;
  std::unordered_map<const void*, int64_t> constants_;  ///< Their counts, by address.
  int64_t parameters_ = 0;
};

}  // namespace eaves::explain
