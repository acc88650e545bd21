// What the builder needs from a back end. The builder knows no pattern and no kernel itself.
#pragma once

#include <unordered_map>

#include "plan/device.h"

namespace eaves {

/// How precisely a Contraction must multiply. Sums are float32 or wider, as is all other arithmetic on floats.
enum class Multiply {
  Exact,  ///< In the node's own type.
  Tf32,
  Fp16,
  Bf16,
  Int8,  ///< These two are exact too: the operands have 8 bits, and the result is wide.
  Fp8,
};

/// The builder's decisions about an optimised graph, within which tactics work.
struct Site {
  const Graph* graph = nullptr;
  Bindings optimal_sizes;
  /// For each value but constants, as it is stored if a step produces it.
  std::unordered_map<const Value*, View> views;
  /// For each Contraction.
  std::unordered_map<const Node*, Multiply> multiply;
  /// For each node that needs a step on this back end, its place in the graph's order. A match covers only these:
  /// the rest are on other devices, or are views and in-place concatenations, which need no step.
  std::unordered_map<const Node*, int> open_nodes;
  /// The most that Kernel::workspace_bytes may be.
  int64_t workspace_bytes = 0;

  const View& view(const Value* value) const { return views.at(value); }
  bool is_open(const Node* node) const { return open_nodes.contains(node); }
};

/// Nodes that one step can compute.
struct Match {
  std::vector<const Node*> nodes;     ///< In the graph's order. No path leaves them and comes back.
  std::vector<const Value*> inputs;   ///< What they read from outside, constants included, in order of first use.
  std::vector<const Value*> outputs;  ///< Their results that are read outside.

  static Match of(std::vector<const Node*> nodes, const Site& site);

  bool covers(const Node* node) const;
};

/// Constants in the form that a kernel reads.
struct PackedConstant {
  std::vector<const Value*> sources;
  /// Two with equal sources and equal formats have equal content, and are packed and stored once.
  std::string format;
  std::function<Tensor()> pack;  ///< Thread-safe.
};

/// How a kernel's products differ from those of its nodes. Its floor follows from this.
struct Arithmetic {
  double ratio = 1;       ///< Its multiply-adds for each of theirs: a quarter by Winograd's method with 4x4 tiles.
  bool is_plain = false;  ///< Whether they are Exact, whatever the site would allow.
};

/// What a candidate runs. Its step's outputs are the match's.
struct Kernel {
  /// The step's inputs: values that are not constant, and packed constants.
  std::vector<std::variant<const Value*, PackedConstant>> inputs;
  /// For Backend::compile; empty if there is nothing to compile.
  std::string source;
  std::shared_ptr<const Graph> graph;
  Attributes parameters;
  /// Scratch memory, which holds anything at first. If there is any, it is a last output of the step, of UInt8.
  int64_t workspace_bytes = 0;
  Arithmetic arithmetic;
  Expr tasks;  ///< The parts of its work that processors take one each. 0 if it spreads over any number.
};

/// One way to compute a match.
struct Candidate {
  std::string name;                  ///< Unique within the match, and the same in every build: "128x64, 4 stages".
  double estimated_us = 0;           ///< By the cost model, at the optimal sizes, with the cost of starting it.
  std::function<Kernel()> generate;  ///< Thread-safe. Valid while the site and the tactic live.
};

/// A family of kernels.
class Tactic {
 public:
  virtual ~Tactic() = default;

  virtual std::string_view name() const = 0;
  /// Whether it calls a library that a machine may lack. Its estimates are rough, so only a timing can choose it.
  virtual bool is_foreign() const { return false; }

  /// The subgraphs around `anchor`, an open node, that it can compute. They may overlap any others.
  virtual std::vector<Match> match(const Node& anchor, const Site& site) const = 0;

  /// May be empty. The builder tries those with the best estimates.
  virtual std::vector<Candidate> candidates(const Match& match, const Site& site) const = 0;
};

/// The layouts in which a back end's best kernels for a node read and write. Absent ones do not matter.
struct LayoutWishes {
  std::vector<std::optional<Layout>> inputs;  ///< May be shorter than the node's. The builder converts to meet them.
  std::optional<Layout> output;               ///< Only a preference: kernels write any view.
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual const DeviceInfo& info() const = 0;
  /// Null for a described target.
  virtual std::shared_ptr<Device> device() const = 0;

  /// Whether some tactic matches this node alone, however its operands are stored.
  virtual bool accepts(const Node& node) const = 0;
  /// Whether it hands a node that it accepts to the primitive's own loop, for want of a kernel.
  virtual bool interprets(const Node& /*node*/) const { return false; }

  /// Whether its kernels take any View, narrowed and strided ones included. If not, all its values are dense and of
  /// the graph's types, and it multiplies exactly.
  virtual bool takes_any_view() const = 0;
  /// `multiply` is Exact for all but Contractions.
  virtual LayoutWishes wishes(const Node& node, Multiply multiply) const = 0;

  virtual std::span<const std::unique_ptr<Tactic>> tactics() const = 0;
  /// Whether its candidates are to be timed and checked. The reference's are not.
  virtual bool is_tuned() const = 0;

  /// All but a kernel's source that its compiled code depends on: compiler, flags, architecture and headers.
  virtual std::string compiler_fingerprint() const = 0;
  /// Thread-safe. Returns UInt8 code for Device::load.
  virtual Tensor compile(const std::string& source) const = 0;
};

}  // namespace eaves
