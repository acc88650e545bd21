#pragma once

#include <deque>
#include <unordered_map>

#include "formats/common/size_arithmetic.h"
#include "formats/onnx/lowering/inquiry.h"
#include "formats/onnx/lowering/refusals.h"

namespace eaves::onnx {

/// Thrown on reading a tensor whose producer was refused. The Refusals hold the reason.
struct Blocked : std::exception {};

/// A sequence, or an optional that holds nothing. One that holds something is simply that. Neither reaches the graph:
/// both are resolved while lowering.
struct Collection {
  Results items;
  /// Further items of one shape, stacked along a first axis whose size only a run tells. Usually null.
  Value* stack = nullptr;
  bool is_absent = false;
};

/// Lowers one graph of the model, and knows which value each of its tensors became.
class Scope {
 public:
  /// The scope of the model's main graph.
  Scope(Graph& graph, const Model& model, Refusals& refusals, Inquiry& inquiry);

  /// A scope for a subgraph of the node being lowered. Its nodes go to `graph`: this scope's own, or a region, in
  /// which every tensor from outside must be bound anew.
  Scope nested(Graph& graph);

  /// The same for the body of a loop.
  Scope loop_body(Graph& graph);

  /// The same for one iteration of a loop that cannot be a region. `trips` is nothing if a condition may end it.
  Scope iteration_in_place(std::optional<int64_t> trips);
  /// How often this scope's nodes are bound to be lowered, for the loops around it that cannot be regions.
  int64_t copies() const { return in_place_.copies; }

  Graph& graph() const { return *graph_; }
  bool is_in_loop() const { return loops_ > 0; }

  /// In a loop's region, an Int64 scalar that tells each iteration from all others, in nested loops too. Else null.
  Value* trip() const { return trip_; }
  void set_trip(Value* trip) { trip_ = trip; }

  void bind(const std::string& tensor, Value* value) { tensors_[tensor] = value; }
  /// Makes it Unsupported to read a tensor. `what` completes "tensor 'x' is...".
  void withhold(const std::string& tensor, std::string what) { tensors_[tensor] = model::Opaque{std::move(what)}; }
  Value* find(const std::string& tensor) const;

  /// A stand-in for a collection, to bind and pass on like a tensor. It belongs to no graph.
  Value* collect(Collection collection);
  /// Null for a tensor.
  const Collection* collection_of(const Value* value) const;
  /// All items one by one, which settles how many there are.
  Results items_of(const Collection& sequence);

  /// The elements of a small tensor. Those that depend on data become symbols, which the run binds.
  std::vector<Expr> elements_of(Value* value);

  /// For what lowering cannot do without as a number. If that depends on the request, the model is lowered anew for
  /// each value, so these are a last resort. `topic` says what the number decides.
  Dims settle(Value* integers, std::string_view topic) { return inquiry_->settle(*graph_, integers, locate(topic)); }
  Dims settle(const Shape& sizes, std::string_view topic) { return inquiry_->settle(*graph_, sizes, locate(topic)); }
  int64_t settle(const Expr& size, std::string_view topic) { return settle(Shape{size}, topic)[0]; }
  /// The same for a topic that names its node already.
  int64_t settle(Value* scalar, const NeedsInlining& cause) {
    return inquiry_->settle(*graph_, scalar, cause.topic)[0];
  }
  /// Leaves the region that is being lowered.
  [[noreturn]] void give_up_region(std::string_view topic) const { throw NeedsInlining(locate(topic)); }

  /// Whether the last error was in a node's form, and so is one for every request.
  bool met_malformed_node() const { return shared_->is_checking_form; }

  /// A number that no other caller in this model gets.
  int64_t next_ticket() { return shared_->tickets++; }
  /// Hands out the tickets from this one on again, for a subgraph that is lowered twice and must mean the same.
  void rewind_tickets(int64_t next) { shared_->tickets = next; }

  /// In the whole model so far, each as often as it was lowered.
  int64_t nodes_lowered() const { return shared_->nodes_lowered; }

  /// Lowers the nodes that the outputs need, and returns the outputs. The inputs must be bound.
  Results lower(const model::Graph& source);

 private:
  struct Shared {
    std::deque<Value> stand_ins;
    std::unordered_map<const Value*, Collection> collections;
    int64_t tickets = 0;
    int64_t nodes_lowered = 0;
    int64_t nodes_unforeseen = 0;  ///< Those of them in nested loops whose trips cannot be counted.
    bool is_checking_form = false;
  };

  /// Of the loops around a scope that cannot be regions.
  struct InPlace {
    int loops = 0;
    int64_t copies = 1;
    bool is_counted = true;
  };

  std::string locate(std::string_view topic) const;
  void lower_or_refuse(const model::Node& node);
  void lower_node(const model::Node& node);
  Results lower_function(const model::Function& function, const Results& inputs, model::Attributes attributes);
  void bind_outputs(const model::Node& node, const Results& results);
  model::Attributes resolve_attributes(const model::Node& node) const;

  Graph* graph_;
  const Model* model_;
  Refusals* refusals_;
  Inquiry* inquiry_;
  const model::Opsets* opsets_;
  const Scope* outer_ = nullptr;
  /// Inside a function, the caller's attributes. There tensors stay unnamed, and nodes count as the caller.
  const model::Attributes* arguments_ = nullptr;
  Sources origin_;  ///< Of the node being lowered.
  int depth_ = 0;
  int loops_ = 0;
  InPlace in_place_;
  Value* trip_ = nullptr;
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  formats::ElementReader reader_;
  std::unordered_map<std::string, std::variant<Blocked, model::Opaque, Value*>> tensors_;
};

}  // namespace eaves::onnx
