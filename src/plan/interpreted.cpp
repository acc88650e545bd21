#include "plan/interpreted.h"

#include <algorithm>

#include "base/fail.h"
#include "ops/custom.h"
#include "ops/evaluator.h"
#include "plan/host_device.h"

namespace eaves {
namespace {

/// A graph of the match's one node. Constants stay in it, sharing their elements with the graph that they came from.
Kernel isolate(const Match& match) {
  const Node& node = *match.nodes.front();
  Kernel kernel;
  const auto graph = std::make_shared<Graph>();
  std::unordered_map<const Value*, Value*> copies;
  for (const Value* input : match.inputs) {
    if (input->constant) {
      copies[input] = graph->add_constant(input->constant->aligned(), input->name);
    } else {
      copies[input] = graph->add_input(input->name, input->type);
      kernel.inputs.emplace_back(input);
    }
  }

  std::vector<Value*> operands;
  for (const Value* input : node.inputs) operands.push_back(copies.at(input));
  std::vector<Graph> regions;
  for (const Graph& region : node.regions) regions.push_back(region.clone());
  graph->set_origin(node.sources);
  const Node* copy = graph->add_node(*node.primitive, std::move(operands), node.attributes, std::move(regions));

  for (size_t i = 0; i < node.outputs.size(); ++i) copies[node.outputs[i]] = copy->outputs[i];
  for (const Value* output : match.outputs) graph->add_output(output->name, copies.at(output));
  kernel.graph = graph;
  return kernel;
}

/// Only its order of magnitude matters, since nothing competes.
double estimate_us(const Node& node, const Bindings& sizes) {
  constexpr double kOperationsPerMicrosecond = 1e3;
  const Expr work = node.primitive->flops != nullptr ? node.primitive->flops(node) : product(node.output()->shape());
  return 1 + static_cast<double>(evaluate(work, sizes)) / kOperationsPerMicrosecond;
}

class Evaluate final : public Tactic {
 public:
  Evaluate(std::string_view name, bool (*takes)(const Node&)) : name_(name), takes_(takes) {}

  std::string_view name() const override { return name_; }

  std::vector<Match> match(const Node& anchor, const Site& site) const override {
    return takes_(anchor) ? std::vector{Match::of({&anchor}, site)} : std::vector<Match>();
  }

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    const Node& node = *match.nodes.front();
    return {{.name = std::string(node.primitive->name),
             .estimated_us = estimate_us(node, site.optimal_sizes),
             .generate = [match] { return isolate(match); }}};
  }

 private:
  std::string_view name_;
  bool (*takes_)(const Node&);
};

}  // namespace

bool has_only_a_loop(const Node& node) {
  return node.primitive->element == nullptr && node.primitive->evaluate != nullptr;
}

bool runs_own_loop(const Backend& backend, const Node& node) {
  return node.is(ops::kCustom) || backend.interprets(node);
}

std::unique_ptr<Tactic> interpreting_tactic(std::string_view name, bool (*takes)(const Node&)) {
  return std::make_unique<Evaluate>(name, takes);
}

void interpret(const Step& step, const Frame& frame) {
  std::vector<Tensor> inputs;
  inputs.reserve(step.inputs.size());
  for (const View& view : step.inputs)
    inputs.push_back(Tensor::borrow(view.dtype, evaluate(view.shape, frame.sizes), address_of(view, frame)));

  const std::vector<Tensor> results = ops::evaluate(*step.graph, inputs, frame.sizes);
  ensure(results.size() == step.outputs.size(), "a step's graph computes all its outputs");
  for (size_t i = 0; i < results.size(); ++i) {
    const View& view = step.outputs[i];
    ensure(results[i].dtype() == view.dtype && results[i].shape() == evaluate(view.shape, frame.sizes),
           "a result has the type of its view");
    std::copy_n(results[i].data(), results[i].byte_size(), address_of(view, frame));
  }
}

}  // namespace eaves
