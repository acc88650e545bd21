#pragma once

#include <string_view>
#include <unordered_map>

#include "base/flat_map.h"
#include "formats/tensorflow/names.h"

namespace eaves::tensorflow {

/// One variable of a TF1 loop.
struct LoopVariable {
  const model::Node* merge;
  const model::Node* enter;
  const model::Node* next;
};

/// A TF1 loop.
struct Frame {
  std::vector<LoopVariable> variables;
  const model::Node* condition = nullptr;
};

/// What the Merge at the end of a TF1 conditional chooses between.
struct Conditional {
  const model::Node* gate;  ///< One of the Switches that lead into it.
  std::string_view predicate;
  std::string_view if_true;
  std::string_view if_false;
};

/// The nodes of a graph or a function by name, and the structure that TF1's control flow leaves implicit.
class Body {
 public:
  explicit Body(const model::Graph& graph);

  /// Null if there is none.
  const model::Node* find(std::string_view name) const;
  /// The node that writes a tensor, which must exist.
  const model::Node& producer(std::string_view tensor) const;
  const model::Node& producer(const model::Node& node, size_t input) const;

  /// The loop that an Exit leaves, and which of its variables it yields.
  std::pair<const Frame*, size_t> frame_of(const model::Node& exit) const;
  const Conditional& conditional_of(const model::Node& merge, int depth = 0);
  /// The tensor that decides a Switch, before any Identity.
  std::string_view predicate_of(const model::Node& gate) const;

 private:
  const model::Node* enter_of(const model::Node& merge) const;
  std::pair<const model::Node*, size_t> gate_before(std::string_view tensor, int depth);

  FlatMap<std::string_view, const model::Node*> nodes_;
  std::unordered_map<std::string_view, Frame> frames_;
  std::unordered_map<const model::Node*, Conditional> conditionals_;
};

/// The operator without the prefix that its variant for references has: "Switch" for "RefSwitch".
std::string_view plain_op(const model::Node& node);

/// The inputs that carry tensors. They come first.
size_t count_operands(const model::Node& node);

}  // namespace eaves::tensorflow
