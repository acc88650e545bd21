#include "plan/max_flow.h"

#include <algorithm>

namespace eaves {

void FlowNetwork::connect(int from, int to, int64_t capacity) {
  leaving_[from].push_back(static_cast<int>(edges_.size()));
  edges_.push_back({to, capacity});
  leaving_[to].push_back(static_cast<int>(edges_.size()));
  edges_.push_back({from, 0});
}

int64_t FlowNetwork::saturate(int source, int sink) {
  int64_t total = 0;
  for (measure_depths(source); depth_[sink] >= 0; measure_depths(source)) {
    next_edge_.assign(leaving_.size(), 0);
    while (const int64_t sent = push(source, sink, kUnlimited)) total += sent;
  }
  return total;
}

void FlowNetwork::measure_depths(int source) {
  depth_.assign(leaving_.size(), -1);
  depth_[source] = 0;
  std::vector<int> queue = {source};
  for (size_t head = 0; head < queue.size(); ++head) {
    const int from = queue[head];
    for (const int index : leaving_[from]) {
      const Edge& edge = edges_[index];
      if (edge.room == 0 || depth_[edge.to] >= 0) continue;
      depth_[edge.to] = depth_[from] + 1;
      queue.push_back(edge.to);
    }
  }
}

int64_t FlowNetwork::push(int from, int sink, int64_t most) {
  if (from == sink) return most;
  for (size_t& next = next_edge_[from]; next < leaving_[from].size(); ++next) {
    const int index = leaving_[from][next];
    Edge& edge = edges_[index];
    if (edge.room == 0 || depth_[edge.to] != depth_[from] + 1) continue;
    if (const int64_t sent = push(edge.to, sink, std::min(most, edge.room))) {
      edge.room -= sent;
      edges_[index ^ 1].room += sent;
      return sent;
    }
  }
  return 0;
}

}  // namespace eaves
