// eaves: builds a trained network into an engine, and runs it. Every failure is an eaves::Error.
#pragma once

#include <memory>
#include <optional>

#include "eaves/error.h"
#include "eaves/event.h"
#include "eaves/options.h"

namespace eaves {

using NamedTensors = std::map<std::string, Tensor>;

struct Explanation;  // These two are in eaves/explain.h.
struct ExplainOptions;

/// Stands for a size that only the run will tell, such as the number of boxes that survive suppression.
inline constexpr int64_t kSizeFromData = -1;

/// An input or output of an engine.
struct TensorInfo {
  std::string name;
  DType dtype = DType::Float32;
  std::vector<SizeRange> shape;        ///< Over all profiles, with the first one's optimum.
  std::vector<std::string> dim_names;  ///< The model's name for each axis; empty where it has none.
  bool depends_on_data = false;        ///< Whether only a run tells this output's shape; `shape` then bounds it.
  bool has_rank = true;                ///< False where requests may differ even in that; `shape` is then empty.
  /// Its items are the tensors "NAME[0]", "NAME[1]" and so on, and there may be none.
  bool is_sequence = false;
  /// It may be left out. To give an optional sequence without items, add any tensor named "NAME[]".
  bool is_optional = false;
  std::string format;  ///< Of an input that takes video frames, such as "uint8:nhwc:bgr"; otherwise empty.
};

/// One step of a plan.
struct StepInfo {
  std::string device;
  std::string tactic;
  std::string candidate;
  std::vector<std::string> source_nodes;
  double flops = 0;  ///< These three at the optimal shape.
  double bytes = 0;
  double tuned_us = 0;                    ///< Alone, as the builder timed or estimated it.
  Precision precision = Precision::Fp32;  ///< Of its products or, if it has none, of its result.
};

/// What an engine does for the requests of one profile.
struct PlanInfo {
  std::vector<StepInfo> steps;
  int64_t launches = 0;          ///< Kernels in one run, counting a loop's body once.
  int64_t weight_bytes = 0;      ///< Held by the engine.
  int64_t activation_bytes = 0;  ///< Held by each context.
  bool checked = true;           ///< False if it was built for a described target.
};

/// A caller's row-major array. One that is dense and on the engine's device is used in place, and must be aligned to 16
/// bytes. Any other is copied, in stream order.
struct TensorView {
  void* data = nullptr;
  DType dtype = DType::Float32;
  Dims shape;
  /// Of an input with gaps, such as a frame with pitched rows. Empty if it is dense.
  Dims byte_strides;
  /// Whether it is in host memory. Only pinned memory crosses the bus while other work runs.
  bool on_host = false;
};

/// Memory on an engine's device, for callers without an allocator of their own. Copies share it.
class EAVES_API DeviceBuffer {
 public:
  void* data() const { return memory_.get(); }
  size_t size() const { return size_; }

 private:
  friend class Engine;
  DeviceBuffer(std::shared_ptr<void> memory, size_t size) : memory_(std::move(memory)), size_(size) {}

  std::shared_ptr<void> memory_;
  size_t size_;
};

/// A queue of work on an engine's device, for callers without one of their own. Copies share it.
class EAVES_API DeviceStream {
 public:
  /// What Context::enqueue takes: a cudaStream_t, or null on a CPU.
  void* handle() const { return stream_.get(); }

 private:
  friend class Engine;
  explicit DeviceStream(std::shared_ptr<void> stream) : stream_(std::move(stream)) {}

  std::shared_ptr<void> stream_;
};

/// The activations and launch state of one request at a time. It keeps its engine alive, and serves one thread at a
/// time. Once it has met a profile, requests within that profile allocate no device memory and compile nothing, unless
/// a size that depends on data leaves the ranges met so far. Its work must have ended before it is destroyed.
class EAVES_API Context {
 public:
  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;
  ~Context();

  /// The shapes of the outputs for inputs of these shapes, both in the engine's order. Sizes may be kSizeFromData;
  /// a shape whose rank depends on data is {kSizeFromData}. Like a run, it refuses shapes that the model cannot take.
  std::vector<Dims> output_shapes(const std::vector<Dims>& input_shapes) const;

  /// Keeps the activations of later requests in the caller's device memory, aligned to 256 bytes; null returns to its
  /// own. Nothing stays there between requests, so contexts whose requests do not overlap may share one arena.
  void use_arena(void* memory, size_t bytes);

  /// Starts a request on the caller's buffers, given in the engine's order, and does not wait. Addresses and shapes
  /// may change from call to call. `stream` is a cudaStream_t; null is the default stream. Requests on one context
  /// must be ordered: use one stream, or wait() in between. A stream that is being captured records the request.
  ///
  /// An output whose shape depends on data goes to the start of any buffer that has room for it or, if its `data` is
  /// null, to memory of the context's that lasts until the next request. The rest of the buffer may be overwritten.
  /// A count with a small bound, such as a detector's, stays on the device; for any other size the request waits.
  void enqueue(const std::vector<TensorView>& inputs, const std::vector<TensorView>& outputs, void* stream = nullptr);

  /// Copies between host memory and the device, in stream order. Leave the host side alone until wait().
  void enqueue_copy(void* to, const void* from, size_t bytes, void* stream = nullptr);

  /// Waits for all that was enqueued, whose streams must still exist, and throws if it failed.
  /// Returns where the outputs of the last enqueue() are, and their shapes.
  std::vector<TensorView> wait();

  /// Runs a request on host tensors, transfers included, and waits for it.
  NamedTensors run(const NamedTensors& inputs);

 private:
  friend class Engine;
  struct State;
  explicit Context(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

/// A built network. Copies share it, and all functions are thread-safe.
class EAVES_API Engine {
 public:
  struct State;  ///< The library's own.

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  /// Such as "cuda:0" or "reference".
  const std::string& device() const;
  /// Such as "NVIDIA H100 80GB HBM3".
  const std::string& device_name() const;
  /// As it was built, without the callbacks, the samples and `max_error`, which budget_of() has. After load(), the
  /// device, the cache and the threads are the load's, `tactics_from` is empty, and the profiles spell out every size
  /// that is not fixed.
  const BuildOptions& options() const;
  /// The model's own, and BuildOptions::metadata.
  const std::map<std::string, std::string>& metadata() const;
  PlanInfo plan(size_t profile = 0) const;

  /// Runs a request on host tensors. The caller owns the results.
  NamedTensors run(const NamedTensors& inputs) const;

  /// Times a request, for about a second, and says why it takes that long. Inputs that are left out are generated.
  Explanation explain(const NamedTensors& inputs = {}) const;
  Explanation explain(const NamedTensors& inputs, const ExplainOptions& options) const;

  Context create_context() const;
  /// The device memory that a context needs for the activations of one profile, or of any.
  size_t arena_bytes(std::optional<size_t> profile = std::nullopt) const;
  DeviceBuffer allocate(size_t bytes) const;
  /// Host memory that the device transfers at the full speed of its link, and while it computes.
  std::shared_ptr<void> allocate_pinned(size_t bytes) const;
  DeviceStream create_stream() const;
  DeviceEvent create_event() const;

  /// The same engine on another device, such as "cuda:1", as if it were saved and loaded there.
  [[nodiscard]] Engine to(const std::string& device) const;

  /// Replaces the file in one step: a failure leaves an existing one untouched.
  void save(const std::string& path) const;
  std::vector<std::byte> serialize() const;

 private:
  explicit Engine(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

/// Builds a model, or tunes an engine again so that it gains this machine's plan. Content tells which it is.
EAVES_API Engine build(const std::string& path, const BuildOptions& options = {});
EAVES_API Engine build(std::vector<std::byte> bytes, const BuildOptions& options = {});

/// The file stays mapped while the engine lives: replace it by renaming, as save() does, and never in place.
EAVES_API Engine load(const std::string& path, const LoadOptions& options = {});
EAVES_API Engine load(std::vector<std::byte> bytes, const LoadOptions& options = {});

/// What it takes to prepare a request for a file. inspect(), in eaves/tools.h, tells much more, and takes longer.
struct FileInfo {
  bool is_engine = false;
  /// A size that a model leaves free has the range 0 to 2^31 - 1, and the optimum 1.
  std::vector<TensorInfo> inputs;
};

EAVES_API FileInfo peek(const std::string& path, const BuildOptions& options = {});

/// Such as "0.1.0".
EAVES_API std::string_view version();

}  // namespace eaves
