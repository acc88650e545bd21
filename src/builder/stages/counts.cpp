#include "builder/stages/counts.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "builder/conditions.h"
#include "builder/stages/padding.h"
#include "builder/subgraph.h"
#include "builder/symbols.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace eaves::builder {
namespace {

using Values = std::vector<Value*>;

/// A pause costs about as much as this many elements or operations do.
constexpr double kAffordableWork = 1 << 22;
/// A padded node may also do this many times as much work as the graph's largest fixed tensor has elements.
constexpr double kAffordableShare = 4;
/// Profiles are not known here, so work is judged with all the inputs' free sizes at each of these.
constexpr std::array<int64_t, 3> kTrialSizes = {1, 64, 4096};

SymbolNames symbols_around(const Node& node) {
  SymbolNames names = symbols_of(node);
  for (const Value* input : node.inputs)
    for (const Expr& size : input->shape()) collect_symbols(size, names);
  return names;
}

/// Tells whether a node's work at the bounds is less than a pause would cost.
class Budget {
 public:
  explicit Budget(const Graph& graph) : free_sizes_(symbols_of(graph)) {
    for (const int64_t size : kTrialSizes) {
      Trial& trial = trials_.emplace_back();
      for (const std::string& name : free_sizes_) trial.sizes[name] = size;
      const auto allow_for = [&](const Value* value) {
        if (is_known(value->shape()))
          trial.work = std::max(trial.work, kAffordableShare * volume(value->shape(), trial.sizes));
      };
      std::ranges::for_each(graph.inputs(), allow_for);
      for (const Node* node : graph.nodes()) std::ranges::for_each(node->outputs, allow_for);
    }
  }

  bool is_free_size(const std::string& symbol) const { return free_sizes_.contains(symbol); }

  bool allows(const Node& node) const {
    std::vector<Shape> loads;
    for (const Value* result : node.outputs) loads.push_back(result->shape());
    if (node.primitive->flops != nullptr && node.has(Trait::Reduction)) loads.push_back({node.primitive->flops(node)});
    return std::ranges::all_of(trials_, [&](const Trial& trial) {
      return std::ranges::all_of(loads, [&](const Shape& load) { return volume(load, trial.sizes) <= trial.work; });
    });
  }

 private:
  struct Trial {
    Bindings sizes;
    double work = kAffordableWork;
  };

  bool is_known(const Shape& shape) const {
    SymbolNames names;
    for (const Expr& size : shape) collect_symbols(size, names);
    return std::ranges::includes(free_sizes_, names);
  }

  static double volume(const Shape& shape, const Bindings& sizes) {
    double count = 1;
    try {
      for (const int64_t size : evaluate(shape, sizes)) count *= std::abs(static_cast<double>(size));
    } catch (const Error&) {
      return 0;  // The model does not take these sizes.
    }
    return count;
  }

  SymbolNames free_sizes_;
  std::vector<Trial> trials_;
};

/// One attempt to keep some counts on the device.
class Padder {
 public:
  Padder(const SymbolNames& kept, const Budget& budget) : kept_(kept), budget_(budget) {}

  /// Throws CannotPad, after which culprits() are the symbols to give up.
  PaddedGraph pad(const Graph& source) {
    Graph& graph = result_.graph;
    Values inputs;
    for (const Value* input : source.inputs()) inputs.push_back(graph.add_input(input->name, input->type));
    const Values outputs = copy(source, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto& [name, value] = source.outputs()[i];
      if (value->producer != nullptr) begin(*value->producer);
      graph.add_output(name, compacted(graph, outputs[i], value->shape(), counts_));
    }
    if (!found_.empty()) graph.add_output(unused_name(source), ops::concat(graph, found_, 0));
    graph.set_origin({});
    graph.tidy();

    std::vector<Node*> changed = source.nodes();
    std::erase_if(changed, [&](const Node* node) { return !keeps_any(symbols_around(*node)); });
    result_.conditions = conditions_of(changed);
    return std::move(result_);
  }

  const SymbolNames& culprits() const { return involved_; }

 private:
  static std::string unused_name(const Graph& graph) {
    std::string name = "counts";
    while (std::ranges::count(graph.outputs(), name, &Graph::Output::name) > 0) name += '\'';
    return name;
  }

  bool keeps_any(const SymbolNames& names) const {
    return std::ranges::any_of(names, [&](const std::string& name) { return kept_.contains(name); });
  }

  void begin(const Node& node) {
    result_.graph.set_origin(node.sources);
    involved_ = symbols_around(node);
  }

  Values copy(const Graph& source, const Values& inputs) {
    std::unordered_map<const Value*, Value*> twins;
    for (size_t i = 0; i < inputs.size(); ++i) twins[source.inputs()[i]] = inputs[i];
    const auto twin_of = [&](const Value* value) {
      if (value->constant && !twins.contains(value))
        twins[value] = result_.graph.add_constant(*value->constant, value->name);
      return twins.at(value);
    };
    for (const Node* node : source.nodes()) {
      Values operands;
      for (const Value* input : node->inputs) operands.push_back(twin_of(input));
      const Values results = copy(*node, operands);
      for (size_t i = 0; i < results.size(); ++i) {
        twins[node->outputs[i]] = results[i];
        if (results[i]->name.empty()) results[i]->name = node->outputs[i]->name;
      }
    }
    Values outputs;
    for (const Graph::Output& output : source.outputs()) outputs.push_back(twin_of(output.value));
    return outputs;
  }

  Values copy(const Node& node, const Values& operands) {
    begin(node);
    const bool finds_count = node.is(ops::kReadSize) && kept_.contains(ops::DataSize::of(node).symbol->name);
    if (!finds_count && !keeps_any(involved_)) {
      std::vector<Graph> regions;
      for (const Graph& region : node.regions) regions.push_back(region.clone());
      return result_.graph.add_node(*node.primitive, operands, node.attributes, std::move(regions))->outputs;
    }

    if (finds_count) involved_.insert(ops::DataSize::of(node).symbol->name);
    // What waits for a pause anyway is better planned for its true sizes.
    for (const std::string& name : involved_)
      if (!kept_.contains(name) && !budget_.is_free_size(name)) throw CannotPad();
    if (!finds_count) return padded(node, operands);
    keep(ops::DataSize::of(node), operands[0]);
    return {};
  }

  /// The host checks the value as it was found. Until then, one within the bound keeps all accesses safe.
  void keep(const ops::DataSize& size, Value* scalar) {
    const Expr bound = padded_size(*size.bound, counts_);
    Graph& graph = result_.graph;
    counts_[size.symbol->name] = {bound,
                                  ops::map(graph, [&](const Expr& count) { return clamp(count, 0, bound); }, scalar)};
    found_.push_back(ops::reshape(graph, scalar, {1}));
    result_.counts.push_back(size);
  }

  Values padded(const Node& node, const Values& operands) {
    const size_t earlier = result_.graph.node_count();
    if (std::optional<Values> results = padded_results(result_.graph, node, operands, counts_)) {
      for (size_t added = earlier; added < result_.graph.node_count(); ++added)
        if (!budget_.allows(result_.graph.node_at(added))) throw CannotPad();
      return *std::move(results);
    }
    if (node.primitive->decompose == nullptr) throw CannotPad();
    Values variables;
    for (const Value* input : variable_inputs(match_of(node)))
      variables.push_back(operands[std::ranges::find(node.inputs, input) - node.inputs.begin()]);
    return copy(decomposition_of(node), variables);
  }

  const SymbolNames& kept_;
  const Budget& budget_;
  PaddedGraph result_;
  Counts counts_;
  Values found_;
  SymbolNames involved_;  ///< In the node at hand.
};

}  // namespace

PaddedGraph keep_counts_on_device(const Graph& graph) {
  SymbolNames kept;
  for (const Node* node : graph.nodes())
    if (node->is(ops::kReadSize))
      if (const ops::DataSize size = ops::DataSize::of(*node); size.bound && *size.bound != kMaxSize)
        kept.insert(size.symbol->name);
  if (kept.empty()) return {graph.clone()};

  const auto give_up = [&](const SymbolNames& culprits) {
    const auto count = std::erase_if(kept, [&](const std::string& name) { return culprits.contains(name); });
    ensure(count > 0, "only a count keeps a graph from being padded");
  };
  const Budget budget(graph);
  while (true) {
    Padder padder(kept, budget);
    try {
      return padder.pad(graph);
    } catch (const CannotPad&) {
      give_up(padder.culprits());
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::BadInput) throw;
      give_up(padder.culprits());  // A shape at the bounds is too large to exist.
    }
  }
}

}  // namespace eaves::builder
