// Each node goes to the earliest stage that knows its operands and its sizes, so that as little as possible waits to
// be planned.
#include "builder/stages/stages.h"

#include <algorithm>

#include "base/flat_map.h"
#include "builder/stages/counts.h"
#include "builder/stages/masking/masking.h"
#include "builder/symbols.h"
#include "eaves/error.h"
#include "ir/sweep.h"
#include "ops/movement.h"

namespace eaves {
namespace builder {
namespace {

class Splitter {
 public:
  explicit Splitter(const Graph& graph) : graph_(graph) {
    const auto clashes = [&](const Value* input) { return input->name.starts_with(prefix_); };
    while (std::ranges::any_of(graph.inputs(), clashes)) prefix_ += '%';
    for (const Node* node : Sweep(graph)) assign(*node);
  }

  std::vector<Stage> split() && {
    for (const Value* input : graph_.inputs()) twin_of(*input, 0);
    for (const Node* node : Sweep(graph_)) {
      const size_t stage = stage_of_.at(node);
      if (node->is(ops::kReadSize))
        read(*node, stage);
      else if (!fixed_.contains(node))
        copy(*node, stage);
    }
    for (const auto& [name, value] : graph_.outputs())
      parts_.back().stage.graph.add_output(name, twin_of(*value, parts_.size() - 1));

    std::vector<Stage> stages;
    for (Part& part : parts_) {
      Graph& graph = part.stage.graph;
      if (!part.sizes.empty()) graph.add_output(prefix_ + "sizes", ops::concat(graph, part.sizes, 0));
      graph.set_origin({});
      graph.tidy();
      stages.push_back(std::move(part.stage));
    }
    return stages;
  }

 private:
  struct Part {
    Stage stage;
    FlatMap<const Value*, Value*> twins;
    std::vector<Value*> sizes;
  };

  void assign(const Node& node) {
    size_t stage = 0;
    for (const std::string& symbol : symbols_of(node)) stage = std::max(stage, known_from_[symbol]);
    for (const Value* input : node.inputs) stage = std::max(stage, stage_of_[input->producer]);
    stage_of_[&node] = stage;

    if (node.is(ops::kReadSize)) {
      known_from_[ops::DataSize::of(node).symbol->name] = stage + 1;
      parts_.resize(std::max(parts_.size(), stage + 2));
    } else if (std::ranges::all_of(node.inputs, [&](const Value* input) {
                 return input->constant || fixed_.contains(input->producer);
               })) {
      fixed_.insert(&node);
    }
  }

  void read(const Node& node, size_t stage) {
    Part& part = parts_[stage];
    Value* scalar = twin_of(*node.inputs[0], stage);
    part.stage.graph.set_origin(node.sources);
    part.sizes.push_back(ops::reshape(part.stage.graph, scalar, {1}));
    part.stage.sizes.push_back(ops::DataSize::of(node));
  }

  void copy(const Node& node, size_t stage) {
    std::vector<Value*> operands;
    for (const Value* input : node.inputs) operands.push_back(twin_of(*input, stage));
    std::vector<Graph> regions;
    for (const Graph& region : node.regions) regions.push_back(region.clone());
    Graph& graph = parts_[stage].stage.graph;
    graph.set_origin(node.sources);
    const Node* twin = graph.add_node(*node.primitive, std::move(operands), node.attributes, std::move(regions));
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      twin->outputs[i]->name = node.outputs[i]->name;
      parts_[stage].twins[node.outputs[i]] = twin->outputs[i];
    }
  }

  Value* twin_of(const Value& value, size_t stage) {
    Part& part = parts_[stage];
    if (part.twins.contains(&value)) return part.twins.at(&value);
    if (value.constant)
      part.twins[&value] = part.stage.graph.add_constant(*value.constant, value.name);
    else if (fixed_.contains(value.producer))
      copy(*value.producer, stage);
    else
      part.twins[&value] = part.stage.graph.add_input(handed_on(value), value.type);
    return part.twins.at(&value);
  }

  /// The name under which later stages find a value.
  std::string handed_on(const Value& value) {
    if (value.producer == nullptr) return value.name;
    const auto [entry, is_new] = names_.try_emplace(&value, prefix_ + std::to_string(names_.size()));
    Part& home = parts_[stage_of_.at(value.producer)];
    if (is_new) home.stage.graph.add_output(entry->second, home.twins.at(&value));
    return entry->second;
  }

  const Graph& graph_;
  std::string prefix_ = "%";  ///< Starts no input's name.
  std::vector<Part> parts_ = std::vector<Part>(1);
  FlatMap<const Node*, size_t> stage_of_;
  std::unordered_map<std::string, size_t> known_from_;  ///< The first stage that may mention a symbol.
  /// Nodes that depend only on constants and sizes. Each stage that needs one repeats it, and so can fold it.
  FlatSet<const Node*> fixed_;
  std::unordered_map<const Value*, std::string> names_;
};

/// A count that is bounded by this gets one plan for all its values.
constexpr int64_t kSmallBound = 4096;
/// Other counts get a plan for 0 to kFirstCapacity, and one for each further growth by kGrowth.
constexpr int64_t kFirstCapacity = 256;
constexpr int64_t kGrowth = 4;

SizeSymbol range_around(const std::string& name, int64_t count, int64_t bound) {
  int64_t least = 0;
  int64_t most = bound <= kSmallBound ? bound : kFirstCapacity;
  for (; most < count; most = std::max<int64_t>(most * kGrowth, 1)) least = most + 1;
  most = std::max(count, std::min(most, bound));
  // The run's own count is one that is known to fit the other sizes. But nothing could be timed on none.
  return {name, least, count > 0 ? count : std::min<int64_t>(most, 1), most};
}

/// `ranges`, and those of the sizes that `earlier` stages have read.
std::vector<SizeSymbol> with_data_sizes(std::vector<SizeSymbol> ranges, std::span<const Stage> earlier,
                                        const Bindings& sizes, bool widen_counts) {
  for (const Stage& stage : earlier) {
    Substitution ranged;
    for (const SizeSymbol& range : ranges) ranged[range.name] = Expr::symbol(range.name, {range.min, range.max});
    for (const ops::DataSize& size : stage.sizes) {
      const std::string& name = size.symbol->name;
      const int64_t value = sizes.at(name);
      ranges.push_back(size.bound && widen_counts
                           ? range_around(name, value, std::min(substitute(*size.bound, ranged)->range.max, kMaxSize))
                           : SizeSymbol{name, value, value, value});
    }
  }
  return ranges;
}

}  // namespace
}  // namespace builder

std::vector<Stage> split_into_stages(const Graph& graph) {
  std::optional<Graph> masked = builder::mask_instead_of_counting(graph);
  const auto reads_size = [](const Node* node) { return node->is(ops::kReadSize); };
  if (std::ranges::none_of((masked ? *masked : graph).nodes(), reads_size)) {
    std::vector<Stage> whole(1);
    whole[0].graph = masked ? *std::move(masked) : graph.clone();
    whole[0].graph.tidy();
    return whole;
  }
  builder::PaddedGraph padded = builder::keep_counts_on_device(masked ? *masked : graph);
  std::vector<Stage> stages = builder::Splitter(padded.graph).split();
  stages.back().sizes = std::move(padded.counts);
  stages.back().conditions = std::move(padded.conditions);
  return stages;
}

void Stage::bind(std::span<const int64_t> values, Bindings& known) const {
  for (size_t i = 0; i < sizes.size(); ++i) sizes[i].bind(values[i], known);
  for (const SizeCondition& condition : conditions) condition.check(known);
}

bool StagePlan::serves(const Bindings& sizes) const {
  return std::ranges::all_of(ranges, [&](const SizeSymbol& range) {
    const int64_t size = sizes.at(range.name);
    return range.min <= size && size <= range.max;
  });
}

StagePlan plan_stage(std::span<const Stage> stages, size_t stage, const Bindings& sizes,
                     std::span<const std::shared_ptr<Backend>> backends, PlanOptions options,
                     const Reporter& reporter) {
  const Graph& graph = stages[stage].graph;
  const builder::SymbolNames mentioned = builder::symbols_of(graph);
  const auto plan_for = [&](std::vector<SizeSymbol> ranges) {
    std::erase_if(ranges, [&](const SizeSymbol& range) { return !mentioned.contains(range.name); });
    options.symbols = ranges;
    return StagePlan{build_plan(graph, backends, options, reporter), std::move(ranges)};
  };

  std::vector<SizeSymbol> given = options.symbols;
  for (SizeSymbol& range : given)
    if (const auto size = sizes.find(range.name); size != sizes.end()) range.opt = size->second;
  try {
    return plan_for(builder::with_data_sizes(given, stages.first(stage), sizes, true));
  } catch (const Error& error) {
    // The ends of the ranges need not be sizes that the model can take, or that the device has room for.
    if (error.kind() != ErrorKind::BadInput && error.kind() != ErrorKind::Resource) throw;
  }
  for (SizeSymbol& range : given) range.min = range.max = range.opt;
  return plan_for(builder::with_data_sizes(given, stages.first(stage), sizes, false));
}

}  // namespace eaves
