#pragma once

#include "eaves/error.h"
#include "model/model.h"

namespace eaves::formats {

struct RefusedNode {
  RefusedNode(const model::Node& node, std::string_view reason);

  std::string name;
  std::string op;  ///< With its domain.
  std::string reason;
};

/// Lists all that a model has and eaves lacks, so that the user hears of it at once.
class UnsupportedNodes : public Error {
 public:
  explicit UnsupportedNodes(std::vector<RefusedNode> nodes);

  const std::vector<RefusedNode>& nodes() const { return nodes_; }

 private:
  std::vector<RefusedNode> nodes_;
};

}  // namespace eaves::formats
