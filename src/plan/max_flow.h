#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

namespace eaves {

/// Maximum flow, by Dinic's algorithm.
class FlowNetwork {
 public:
  static constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

  explicit FlowNetwork(int vertices) : leaving_(vertices) {}

  void connect(int from, int to, int64_t capacity);

  /// Sends all that can flow, and returns how much that is.
  int64_t saturate(int source, int sink);
  /// After that: whether a vertex is on the source's side of the minimum cut that keeps this side smallest.
  bool is_on_source_side(int vertex) const { return depth_[vertex] >= 0; }

 private:
  struct Edge {
    int to;
    int64_t room;
  };

  void measure_depths(int source);
  int64_t push(int from, int sink, int64_t most);

  std::vector<Edge> edges_;  ///< Edge i ^ 1 is the reverse of edge i.
  std::vector<std::vector<int>> leaving_;
  std::vector<int> depth_;
  std::vector<size_t> next_edge_;
};

}  // namespace eaves
