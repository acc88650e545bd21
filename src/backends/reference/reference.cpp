#include "backends/reference/reference.h"

#include <array>

#include "base/fail.h"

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
  std::string_view name() const override { return "reference"; }

  std::vector<Match> match(const Node& anchor, const Site& site) const override { return {Match::of({&anchor}, site)}; }

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    const Node& node = *match.nodes.front();
    return {{.name = std::string(node.primitive->name),
             .estimated_us = estimate_us(node, site.optimal_sizes),
             .generate = [match] { return isolate(match); }}};
  }
};

class ReferenceBackend final : public Backend {
 public:
  const DeviceInfo& info() const override { return device_->info(); }
  std::shared_ptr<Device> device() const override { return device_; }

  bool accepts(const Node& /*node*/) const override { return true; }
  bool takes_any_view() const override { return false; }
  LayoutWishes wishes(const Node& /*node*/, Multiply /*multiply*/) const override { return {}; }

  std::span<const std::unique_ptr<Tactic>> tactics() const override { return tactics_; }
  bool is_tuned() const override { return false; }

  std::string compiler_fingerprint() const override { return {}; }
  Tensor compile(const std::string& /*source*/) const override { broken("reference kernels have no source"); }

 private:
  std::shared_ptr<Device> device_ = reference_device();
  std::array<std::unique_ptr<Tactic>, 1> tactics_{std::make_unique<Evaluate>()};
};

}  // namespace

std::shared_ptr<Backend> reference_backend() { return std::make_shared<ReferenceBackend>(); }

}  // namespace eaves
