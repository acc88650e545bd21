#include "backends/cuda/driver/graph_executable.h"

#include <algorithm>
#include <atomic>

#include "backends/cuda/driver/kernel_call.h"
#include "backends/cuda/driver/stamps.h"
#include "base/fail.h"
#include "plan/profiler.h"

namespace eaves::cuda {
namespace {

/// The graph is made at the first request. Later ones patch only the nodes whose arguments changed.
class GraphExecutable final : public Executable {
 public:
  GraphExecutable(CUcontext context, const Gpu& gpu, std::span<const Step> steps, size_t first,
                  std::span<const std::shared_ptr<const Module>> modules, std::shared_ptr<uint32_t> status)
      : context_(context),
        overlaps_(gpu.has_dependent_launch() && driver().add_typed_edges != nullptr),
        steps_(steps),
        first_(static_cast<int>(first)),
        status_(std::move(status)) {
    const ContextScope scope(context_);
    calls_.reserve(steps.size());
    for (const Step& step : steps) calls_.emplace_back(step, modules[step.code], status_.get());
    const std::vector<CacheHints> hints = plan_cache_hints(steps, gpu);
    for (size_t i = 0; i < steps.size(); ++i) calls_[i].set_hints(hints[i]);
  }

  void enqueue(const Frame& frame, Stream stream) override {
    const ContextScope scope(context_);
    const bool resized = frame.sizes != sizes_;
    if (!instance_ || resized || !std::ranges::equal(frame.buffers, buffers_)) {
      // A failure halfway leaves no instance, so the next request starts afresh.
      auto instance = std::move(instance_);
      instance_ = instance ? patched(std::move(instance), frame, resized) : instantiate(frame);
      sizes_ = frame.sizes;
      buffers_.assign(frame.buffers.begin(), frame.buffers.end());
    }
    check(driver().launch_graph(instance_.get(), static_cast<CUstream>(stream)), "launch a graph");
  }

  void report_faults() override {
    require(std::atomic_ref(*status_).exchange(0) == 0,
            "an index in the inputs or the model is out of range for the tensor that it selects from");
  }

  void start_tracing() override {
    stamps_.emplace(context_, calls_.size());
    for (size_t i = 0; i < calls_.size(); ++i) calls_[i].stamp_at(stamps_->address_of(i));
  }

  std::vector<Span> spans(Stream stream) override { return stamps_.value().read(static_cast<CUstream>(stream)); }

 private:
  using Instance = std::shared_ptr<CUgraphExec_st>;

  Instance instantiate(const Frame& frame) {
    CUgraph graph = nullptr;
    check(driver().create_graph(&graph, 0), "create a graph");
    graph_ = owned(graph, driver().destroy_graph, context_);
    nodes_.clear();
    for (size_t i = 0; i < calls_.size(); ++i) {
      calls_[i].bind(frame);
      add_node(calls_[i], steps_[i]);
    }
    CUgraphExec instance = nullptr;
    check(driver().instantiate_graph(&instance, graph, nullptr, nullptr, 0), "instantiate a graph");
    return owned(instance, driver().destroy_graph_instance, context_);
  }

  void add_node(KernelCall& call, const Step& step) {
    const ProfilerRange range(step);  // Profilers carry it over to each run of the node.
    std::vector<CUgraphNode> parents;
    for (const int earlier : step.after)
      if (earlier >= first_) parents.push_back(nodes_[earlier - first_]);
    const CUDA_KERNEL_NODE_PARAMS parameters = call.node_parameters();
    CUgraphNode node = nullptr;
    check(driver().add_kernel_node(&node, graph_.get(), parents.data(), overlaps_ ? 0 : parents.size(), &parameters),
          "add a kernel to a graph");
    nodes_.push_back(node);
    if (!overlaps_) return;
    const CUgraphEdgeData early{.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    for (CUgraphNode parent : parents)
      check(driver().add_typed_edges(graph_.get(), &parent, &node, &early, 1), "order a graph's kernels");
  }

  Instance patched(Instance instance, const Frame& frame, bool resized) {
    for (size_t i = 0; i < calls_.size(); ++i) {
      if (!(resized || calls_[i].has_moved(frame.buffers, buffers_)) || !calls_[i].bind(frame)) continue;
      const CUDA_KERNEL_NODE_PARAMS parameters = calls_[i].node_parameters();
      check(driver().update_kernel_node(instance.get(), nodes_[i], &parameters), "update a graph");
    }
    return instance;
  }

  CUcontext context_;
  bool overlaps_;  ///< Whether kernels start before those that they depend on have ended.
  std::span<const Step> steps_;
  int first_;
  std::shared_ptr<uint32_t> status_;
  std::vector<KernelCall> calls_;
  std::optional<Stamps> stamps_;

  std::shared_ptr<CUgraph_st> graph_;
  std::vector<CUgraphNode> nodes_;
  Instance instance_;
  Bindings sizes_;  ///< These two are what the instance is set up for.
  std::vector<std::byte*> buffers_;
};

}  // namespace

std::unique_ptr<Executable> make_graph_executable(CUcontext context, const Gpu& gpu, std::span<const Step> steps,
                                                  size_t first, std::span<const std::shared_ptr<const Module>> modules,
                                                  std::shared_ptr<uint32_t> status) {
  return std::make_unique<GraphExecutable>(context, gpu, steps, first, modules, std::move(status));
}

}  // namespace eaves::cuda
