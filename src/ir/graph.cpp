#include "ir/graph.h"

#include <algorithm>
#include <utility>

#include "base/ceilings.h"
#include "base/elements.h"
#include "base/fail.h"
#include "base/flat_map.h"
#include "ir/sweep.h"

namespace eaves {
namespace {

void check_sizes(const Shape& shape) {
  check_rank(std::ssize(shape));
  for (const Expr& size : shape) {
    if (size.dtype() != DType::Int64 || size->reads_data)
      fail(ErrorKind::BadInput, "{} is not a size", to_string(size));
    if (size->range.max < 0 || size->range.min > kMaxSize)
      fail(ErrorKind::BadInput, "the shape {} has a size outside 0 to {}", to_string(shape), kMaxSize);
  }
  if (const auto dims = static_dims(shape)) element_count(*dims);  // Refuses a count that overflows.
}

/// Which of a graph's nodes reads which, by their places. It is small enough for a search to stay in the cache.
class Wiring {
 public:
  explicit Wiring(const Graph& graph) : sweep_(graph), places_(sweep_.nodes().size()) {
    for (uint32_t place = 0; const Node* node : sweep_.nodes()) places_.emplace(node, place++);
    for (const Node* node : sweep_) {
      for (const Value* input : node->inputs)
        if (input->producer != nullptr) producers_.push_back(place_of(input->producer));
      ends_.push_back(static_cast<uint32_t>(producers_.size()));
    }
  }

  const std::vector<Node*>& nodes() const { return sweep_.nodes(); }
  uint32_t place_of(const Node* node) const {
    const uint32_t* place = places_.find(node);
    return place != nullptr ? *place : kForeign;
  }

  /// `roots` and all that they need, producers first. It keeps its own stack, as graphs can be very deep.
  std::vector<uint32_t> depth_first(const std::vector<Node*>& roots) const {
    enum class State : uint8_t { Unseen, Entered, Finished };
    struct Visit {
      uint32_t place;
      uint32_t next_producer;
    };
    std::vector<uint32_t> order;
    std::vector<Visit> path;
    std::vector<State> states(nodes().size());
    const auto enter = [&](uint32_t place) {
      ensure(place != kForeign, "a graph reads only its own values");
      ensure(states[place] != State::Entered, "a graph has no cycle");
      if (states[place] == State::Finished) return;
      states[place] = State::Entered;
      path.push_back({place, ends_[place]});
    };
    for (const Node* root : roots) {
      for (enter(place_of(root)); !path.empty();) {
        if (auto& [place, next_producer] = path.back(); next_producer < ends_[place + 1]) {
          enter(producers_[next_producer++]);
        } else {
          states[order.emplace_back(place)] = State::Finished;
          path.pop_back();
        }
      }
    }
    return order;
  }

 private:
  static constexpr uint32_t kForeign = UINT32_MAX;

  Sweep sweep_;
  FlatMap<const Node*, uint32_t> places_;
  std::vector<uint32_t> producers_;
  std::vector<uint32_t> ends_ = {0};  ///< Of each node's producers, after the start of the first's.
};

/// Copies graphs with symbols replaced. A source node stays one object across nodes and regions.
class Cloner {
 public:
  explicit Cloner(const Substitution& symbols) : symbols_(symbols) {}

  Graph clone(const Graph& graph) {
    Graph copy;
    for (const Value* input : graph.inputs())
      values_[input] = copy.add_input(input->name, {input->dtype(), substitute(input->shape(), symbols_)});
    const Wiring wiring(graph);
    std::vector<Node*> order;
    for (const uint32_t place : wiring.depth_first(wiring.nodes())) order.push_back(wiring.nodes()[place]);
    for (const Node* node : Sweep(std::move(order))) clone(*node, copy);
    for (const auto& [name, value] : graph.outputs()) copy.add_output(name, counterpart(*value, copy));
    copy.set_origin({});
    return copy;
  }

 private:
  void clone(const Node& node, Graph& copy) {
    std::vector<Value*> inputs;
    for (const Value* input : node.inputs) inputs.push_back(counterpart(*input, copy));
    std::vector<Graph> regions;
    for (const Graph& region : node.regions) regions.push_back(clone(region));
    copy.set_origin(counterparts(node.sources));
    try {
      const Node* twin =
          copy.add_node(*node.primitive, inputs, substitute(node.attributes, symbols_), std::move(regions));
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        expect_same_sizes(*node.outputs[i], *twin->outputs[i]);
        twin->outputs[i]->name = node.outputs[i]->name;
        values_[node.outputs[i]] = twin->outputs[i];
      }
    } catch (const Error& error) {
      fail(error.kind(), "{} does not fit these input sizes: {}", describe(node), error.what());
    }
  }

  /// Users have been inferred from the original's sizes, which a size that turns out to broadcast would belie.
  void expect_same_sizes(const Value& original, const Value& twin) const {
    if (symbols_.empty()) return;
    const Shape expected = substitute(original.shape(), symbols_);
    for (size_t axis = 0; axis < expected.size(); ++axis)
      if (always(!equal(expected[axis], twin.shape()[axis])))
        fail(ErrorKind::BadInput, "its result was taken to have the shape {}, but has {}; fix these sizes with --shape",
             to_string(expected), to_string(twin.shape()));
  }

  Value* counterpart(const Value& value, Graph& copy) {
    Value*& twin = values_[&value];
    if (twin == nullptr && value.constant) twin = copy.add_constant(*value.constant, value.name);
    ensure(twin != nullptr, "a graph reads only its own values");
    return twin;
  }

  Sources counterparts(Sources sources) {
    if (symbols_.empty()) return sources;
    for (auto& source : sources) {
      auto& twin = sources_[source.get()];
      if (twin == nullptr) {
        const Expr flops = substitute(source->flops, symbols_);
        twin =
            flops == source->flops ? source : std::make_shared<SourceNode>(SourceNode{source->name, source->op, flops});
      }
      source = twin;
    }
    return sources;
  }

  const Substitution& symbols_;
  FlatMap<const Value*, Value*> values_;
  FlatMap<const SourceNode*, Sources::value_type> sources_;
};

}  // namespace

Value* Graph::add_input(std::string name, TensorType type) {
  check_sizes(type.shape);
  values_.push_back(std::make_unique<Value>(Value{.type = std::move(type), .name = std::move(name)}));
  return inputs_.emplace_back(values_.back().get());
}

Value* Graph::add_constant(Tensor tensor, std::string name) {
  check_rank(std::ssize(tensor.shape()));
  TensorType type{tensor.dtype(), to_shape(tensor.shape())};
  Value value{.type = std::move(type), .name = std::move(name), .constant = std::move(tensor)};
  return values_.emplace_back(std::make_unique<Value>(std::move(value))).get();
}

void Graph::add_output(std::string name, Value* value) { outputs_.push_back({std::move(name), value}); }

Node* Graph::add_node(const Primitive& primitive, std::vector<Value*> inputs, Attributes attributes,
                      std::vector<Graph> regions) {
  require(std::ranges::count(inputs, nullptr) == 0, "{} lacks an operand", primitive.name);
  require(regions.empty() || primitive.has(Trait::ControlFlow), "{} takes no regions", primitive.name);
  auto node = std::make_unique<Node>(Node{.primitive = &primitive,
                                          .inputs = std::move(inputs),
                                          .attributes = std::move(attributes),
                                          .regions = std::move(regions),
                                          .sources = origin_});
  std::vector<TensorType> types = primitive.infer(*node);
  for (const TensorType& type : types) check_sizes(type.shape);

  // Only now does the graph change, so a refusal leaves it as it was.
  for (TensorType& type : types) {
    values_.push_back(std::make_unique<Value>(Value{.type = std::move(type), .producer = node.get()}));
    node->outputs.push_back(values_.back().get());
  }
  for (Value* input : node->inputs) input->users.push_back(node.get());
  return nodes_.emplace_back(std::move(node)).get();
}

void Graph::set_input(Node& node, size_t position, Value* value) {
  std::vector<Node*>& users = node.inputs.at(position)->users;
  const auto use = std::ranges::find(users, &node);
  ensure(use != users.end(), "a value lists its users");
  users.erase(use);
  node.inputs[position] = value;
  value->users.push_back(&node);
}

void Graph::replace(Value* old, Value* replacement) {
  if (old == replacement) return;
  ensure(old->type == replacement->type, "a replacement has the type of what it replaces");
  for (Node* user : std::exchange(old->users, {})) {
    Value* wanted = user == replacement->producer ? old : replacement;
    *std::ranges::find(user->inputs, old) = wanted;
    wanted->users.push_back(user);
  }
  for (Output& output : outputs_)
    if (output.value == old) output.value = replacement;
  if (replacement->name.empty()) replacement->name = old->name;
}

void Graph::tidy() {
  // A node without results binds a size, on which others depend without reading it. These stay, first and in order.
  std::vector<Node*> roots;
  for (const auto& node : nodes_)
    if (node->outputs.empty() && node->regions.empty()) roots.push_back(node.get());
  for (const Output& output : outputs_)
    if (output.value->producer != nullptr) roots.push_back(output.value->producer);
  const Wiring wiring(*this);
  std::vector<std::unique_ptr<Node>> others;
  for (const uint32_t place : wiring.depth_first(roots)) others.push_back(std::move(nodes_[place]));
  nodes_.swap(others);

  for (const auto& value : values_) value->users.clear();
  for (Node* node : Sweep(*this))
    for (Value* input : node->inputs) input->users.push_back(node);
  std::erase_if(values_, [&](const auto& value) {
    if (!value->users.empty()) return false;
    if (value->constant) return !is_output(value.get());
    return value->producer != nullptr && others[wiring.place_of(value->producer)] != nullptr;
  });
}

bool Graph::is_output(const Value* value) const {
  return std::ranges::find(outputs_, value, &Output::value) != outputs_.end();
}

std::vector<Node*> Graph::nodes() const {
  std::vector<Node*> snapshot(nodes_.size());
  std::ranges::transform(nodes_, snapshot.begin(), [](const auto& node) { return node.get(); });
  return snapshot;
}

Graph Graph::clone(const Substitution& symbols) const { return Cloner(symbols).clone(*this); }

Sources merged(Sources first, const Sources& second) {
  // The chains of a detector's classes gather thousands.
  if (constexpr size_t kMostSearched = 16; second.size() > kMostSearched) {
    FlatSet<const SourceNode*> seen(first.size() + second.size());
    for (const auto& source : first) seen.insert(source.get());
    for (const auto& source : second)
      if (seen.insert(source.get())) first.push_back(source);
    return first;
  }
  for (const auto& source : second)
    if (std::ranges::find(first, source) == first.end()) first.push_back(source);
  return first;
}

}  // namespace eaves
