#include "backends/cuda/driver/graph_executable.h"

#include <algorithm>
#include <atomic>

#include "backends/cuda/driver/captured_call.h"
#include "backends/cuda/driver/custom_call.h"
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
                  std::span<const std::shared_ptr<const Module>> modules, std::shared_ptr<uint32_t> status,
                  Libraries& libraries)
      : context_(context),
        overlaps_(gpu.has_dependent_launch() && driver().add_typed_edges != nullptr),
        steps_(steps),
        first_(static_cast<int>(first)),
        status_(std::move(status)) {
    const ContextScope scope(context_);
    calls_.reserve(steps.size());
    for (const Step& step : steps) {
      if (std::optional<LibraryCall> call = LibraryCall::from(step.parameters))
        calls_.emplace_back(std::in_place_type<CapturedCall>, context, step, std::move(*call), libraries);
      else if (std::optional<ops::CustomKernel> kernel = ops::CustomKernel::from(step.parameters))
        calls_.emplace_back(std::in_place_type<CustomCall>, step, std::move(*kernel), modules[step.code]);
      else
        calls_.emplace_back(std::in_place_type<KernelCall>, step, modules[step.code], status_.get());
    }
    const std::vector<CacheHints> hints = plan_cache_hints(steps, gpu);
    for (size_t i = 0; i < steps.size(); ++i)
      if (KernelCall* kernel = kernel_of(i)) kernel->set_hints(hints[i]);
  }

  void enqueue(const Frame& frame, Stream stream) override {
    const ContextScope scope(context_);
    if (is_capturing(static_cast<CUstream>(stream))) return join_capture(frame, static_cast<CUstream>(stream));
    if (calls_.size() == 1 && kernel_of(0) != nullptr) return launch_alone(frame, static_cast<CUstream>(stream));
    const bool resized = frame.sizes != sizes_;
    if (!instance_ || resized || !std::ranges::equal(frame.buffers, buffers_)) {
      // A failure halfway leaves no instance, so the next request starts afresh.
      auto instance = std::move(instance_);
      instance_ = instance ? patched(std::move(instance), frame, resized) : instantiate(frame);
      remember(frame);
    }
    check(driver().launch_graph(instance_.get(), static_cast<CUstream>(stream)), "launch a graph");
  }

  void report_faults() override {
    require(std::atomic_ref(*status_).exchange(0) == 0,
            "an index in the inputs or the model is out of range for the tensor that it selects from");
  }

  void start_tracing() override {
    stamps_.emplace(context_, calls_.size());
    for (size_t i = 0; i < calls_.size(); ++i)
      if (KernelCall* kernel = kernel_of(i)) kernel->stamp_at(stamps_->address_of(i));
  }

  std::vector<Span> spans(Stream stream) override { return stamps_.value().read(static_cast<CUstream>(stream)); }

 private:
  using Instance = std::shared_ptr<CUgraphExec_st>;

  /// Null for the step of a library or of a custom operator.
  KernelCall* kernel_of(size_t step) { return std::get_if<KernelCall>(&calls_[step]); }

  CUDA_KERNEL_NODE_PARAMS parameters_of(size_t step) {
    KernelCall* const kernel = kernel_of(step);
    return kernel != nullptr ? kernel->node_parameters() : std::get<CustomCall>(calls_[step]).node_parameters();
  }

  /// One kernel needs no graph, which would cost more to make and to launch.
  void launch_alone(const Frame& frame, CUstream stream) {
    KernelCall& kernel = *kernel_of(0);
    if (buffers_.empty() || frame.sizes != sizes_ || kernel.has_moved(frame.buffers, buffers_)) {
      buffers_.clear();  // After a failure, the next request binds afresh.
      kernel.bind(frame);
      remember(frame);
    }
    const ProfilerRange range(steps_[0]);
    const CUDA_KERNEL_NODE_PARAMS it = kernel.node_parameters();
    check(driver().launch_kernel(it.func, it.gridDimX, it.gridDimY, it.gridDimZ, it.blockDimX, it.blockDimY,
                                 it.blockDimZ, it.sharedMemBytes, stream, it.kernelParams, nullptr),
          "launch a kernel");
  }

  void remember(const Frame& frame) {
    sizes_ = frame.sizes;
    buffers_.assign(frame.buffers.begin(), frame.buffers.end());
  }

  void assemble(const Frame& frame) {
    CUgraph graph = nullptr;
    check(driver().create_graph(&graph, 0), "create a graph");
    graph_ = owned(graph, driver().destroy_graph, context_);
    nodes_.clear();
    for (size_t i = 0; i < calls_.size(); ++i) {
      std::visit([&](auto& call) { call.bind(frame); }, calls_[i]);
      add_node(i);
    }
  }

  Instance instantiate(const Frame& frame) {
    assemble(frame);
    CUgraphExec instance = nullptr;
    check(driver().instantiate_graph(&instance, graph_.get(), nullptr, nullptr, 0), "instantiate a graph");
    return owned(instance, driver().destroy_graph_instance, context_);
  }

  /// A graph cannot be launched into a capture, so a copy of it becomes a node of the caller's.
  void join_capture(const Frame& frame, CUstream stream) {
    if (driver().capture_info == nullptr || driver().set_capture_dependencies == nullptr)
      fail(ErrorKind::Resource, "running inside a stream capture needs the driver of CUDA 11.3 or later");
    instance_ = nullptr;  // Its arguments are no longer those of the calls.
    buffers_.clear();
    assemble(frame);
    CUstreamCaptureStatus status{};
    CUgraph callers = nullptr;
    const CUgraphNode* earlier = nullptr;
    size_t count = 0;
    CUgraphNode node = nullptr;
    constexpr const char* kAction = "join the stream's capture";
    check(driver().capture_info(stream, &status, nullptr, &callers, &earlier, &count), kAction);
    if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
      fail(ErrorKind::Usage, "the stream's capture has already failed; end it, and start another");
    check(driver().add_child_graph(&node, callers, earlier, count, graph_.get()), kAction);
    check(driver().set_capture_dependencies(stream, &node, 1, CU_STREAM_SET_CAPTURE_DEPENDENCIES), kAction);
  }

  void add_node(size_t step) {
    const ProfilerRange range(steps_[step]);  // Profilers carry it over to each run of the node.
    KernelCall* const kernel = kernel_of(step);
    std::vector<CUgraphNode> awaited;
    std::vector<CUgraphNode> overlapped;  // Only our own kernels know how to start early.
    for (const int earlier : steps_[step].after) {
      if (earlier < first_) continue;
      const bool overlaps = overlaps_ && kernel != nullptr && kernel_of(earlier - first_) != nullptr;
      (overlaps ? overlapped : awaited).push_back(nodes_[earlier - first_]);
    }

    CUgraphNode& node = nodes_.emplace_back();
    if (const auto* captured = std::get_if<CapturedCall>(&calls_[step]))
      return check(driver().add_child_graph(&node, graph_.get(), awaited.data(), awaited.size(), captured->graph()),
                   "add a library's call to a graph");
    const CUDA_KERNEL_NODE_PARAMS parameters = parameters_of(step);
    check(driver().add_kernel_node(&node, graph_.get(), awaited.data(), awaited.size(), &parameters),
          "add a kernel to a graph");
    const CUgraphEdgeData early{.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    for (CUgraphNode parent : overlapped)
      check(driver().add_typed_edges(graph_.get(), &parent, &node, &early, 1), "order a graph's kernels");
  }

  Instance patched(Instance instance, const Frame& frame, bool resized) {
    for (size_t i = 0; i < calls_.size(); ++i) {
      const KernelCall* const kernel = kernel_of(i);
      if (kernel != nullptr && !resized && !kernel->has_moved(frame.buffers, buffers_)) continue;
      if (!std::visit([&](auto& call) { return call.bind(frame); }, calls_[i])) continue;
      if (const auto* captured = std::get_if<CapturedCall>(&calls_[i])) {
        // For other addresses a library may launch other kernels, which no patch can express.
        const auto update = driver().update_child_graph;
        if (update == nullptr || update(instance.get(), nodes_[i], captured->graph()) != CUDA_SUCCESS)
          return instantiate(frame);
      } else {
        const CUDA_KERNEL_NODE_PARAMS parameters = parameters_of(i);
        check(driver().update_kernel_node(instance.get(), nodes_[i], &parameters), "update a graph");
      }
    }
    return instance;
  }

  CUcontext context_;
  bool overlaps_;  ///< Whether kernels start before those that they depend on have ended.
  std::span<const Step> steps_;
  int first_;
  std::shared_ptr<uint32_t> status_;
  std::vector<std::variant<KernelCall, CapturedCall, CustomCall>> calls_;
  std::optional<Stamps> stamps_;

  std::shared_ptr<CUgraph_st> graph_;
  std::vector<CUgraphNode> nodes_;
  Instance instance_;
  Bindings sizes_;  ///< These two are what the calls are bound to.
  std::vector<std::byte*> buffers_;
};

}  // namespace

std::unique_ptr<Executable> make_graph_executable(CUcontext context, const Gpu& gpu, std::span<const Step> steps,
                                                  size_t first, std::span<const std::shared_ptr<const Module>> modules,
                                                  std::shared_ptr<uint32_t> status, Libraries& libraries) {
  return std::make_unique<GraphExecutable>(context, gpu, steps, first, modules, std::move(status), libraries);
}

}  // namespace eaves::cuda
