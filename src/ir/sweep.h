#pragma once

#include "ir/graph.h"

namespace eaves {

/// A snapshot of a graph's nodes for a range-based loop, which has those ahead of it brought into the cache.
///
/// Most loops do little with a node, and its parts lie all over the heap. Without this, a graph that has outgrown the
/// cache costs them four times as much a node.
class Sweep {
 public:
  class Iterator {
   public:
    explicit Iterator(std::span<Node* const> rest) : rest_(rest) {}

    Node* operator*() const { return rest_.front(); }
    void operator++();
    bool operator==(std::default_sentinel_t /*end*/) const { return rest_.empty(); }

   private:
    std::span<Node* const> rest_;
  };

  explicit Sweep(std::vector<Node*> nodes) : nodes_(std::move(nodes)) {}
  explicit Sweep(const Graph& graph) : Sweep(graph.nodes()) {}

  const std::vector<Node*>& nodes() const { return nodes_; }
  Iterator begin() const { return Iterator(nodes_); }
  static std::default_sentinel_t end() { return {}; }

 private:
  std::vector<Node*> nodes_;
};

}  // namespace eaves
