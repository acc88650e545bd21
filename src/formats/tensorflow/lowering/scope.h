#pragma once

#include <unordered_set>

#include "formats/tensorflow/lowering/body.h"
#include "formats/tensorflow/lowering/site.h"

namespace eaves::tensorflow {

/// What all the scopes of one model share.
class Library {
 public:
  explicit Library(const Model& model);

  /// Null if there is none.
  const model::Function* find(std::string_view function) const;
  Body& body_of(const model::Graph& graph);
  /// The same for each time that a node is lowered.
  const Sources& origin_of(const model::Node& node);

  /// Refuses a variable that is both changed and read. One that no output needs, such as a seed, may change.
  void note_change(const Value* variable, const model::Node& by);
  void note_read(const Value* variable);

  int64_t nodes_lowered = 0;
  int depth = 0;  ///< Of the calls to Scope::tensor() now under way.

 private:
  std::unordered_map<std::string_view, const model::Function*> functions_;
  std::unordered_map<const model::Graph*, Body> bodies_;
  std::unordered_map<const model::Node*, Sources> origins_;
  // A variable is a constant, whose elements all its copies share.
  std::unordered_map<const std::byte*, const model::Node*> changed_;
  std::unordered_set<const std::byte*> read_;
};

/// Lowers the nodes of a graph as their results are asked for, so that nothing else is looked at: no function's other
/// results, and no branch that is not taken. Each call, branch and iteration has a scope of its own.
class Scope {
 public:
  Scope(Library& library, Body& body, Site& site) : library_(&library), body_(&body), site_(&site) {}

  void bind(const model::Node& node, Results results) { lowered_[&node] = std::move(results); }

  Value* tensor(std::string_view name);
  /// All the results of a node.
  Results results(const model::Node& node);

 private:
  /// A function whose parameters are bound, and whose results are lowered one by one.
  struct Invocation {
    const model::Function* function;
    std::unique_ptr<Scope> scope;
  };

  void lower_with_operands(const model::Node& root);
  std::vector<std::string_view> needs(const model::Node& node);
  bool comes_from_outside(const model::Node& node) const;
  Results operands(const model::Node& node);
  Value* from_outside(std::string_view name);
  Scope nested(Site& site);

  Results lower(const model::Node& node);
  void note_change(const model::Node& node);
  Results lower_operator(const model::Node& node);
  Results lower_merge(const model::Node& merge);
  Results lower_exit(const model::Node& exit);
  Results lower_functional(const model::Node& node);

  Invocation invoke(std::string_view function, Site& site, const Results& arguments, int loop_depth);
  Results call(std::string_view function, Site& site, const Results& arguments, int loop_depth);
  int depth_in_loop() const;
  bool may_unroll() const;

  Library* library_;
  Body* body_;
  Site* site_;
  Scope* outer_ = nullptr;      ///< Around a branch or an iteration of TF1's.
  std::string_view predicate_;  ///< Of such a branch.
  int loop_depth_ = 0;          ///< How many loops are around it.
  std::unordered_map<std::string_view, Value*> parameters_;
  std::unordered_map<const model::Node*, Results> lowered_;
  std::unordered_set<const model::Node*> under_way_;
  std::unordered_map<const model::Node*, Invocation> invocations_;
  std::unordered_map<const Frame*, Results> loops_;
};

/// Whether a scope lowers the operator itself, and not through the tables.
bool is_structural(const model::Node& node);

/// The functions that a node may call.
std::vector<std::string_view> callees_of(const model::Node& node);

}  // namespace eaves::tensorflow
