// Layers for cuDNN and cuBLASLt. Sizes must be fixed, since the libraries take milliseconds to plan for new ones.
#include "backends/cuda/library.h"

#include <algorithm>
#include <ranges>

#include "backends/cuda/tactics/filters.h"
#include "backends/cuda/tactics/operands.h"
#include "backends/cuda/toolkit.h"
#include "base/elements.h"
#include "base/fail.h"
#include "base/text.h"
#include "ops/matmul.h"

namespace eaves::cuda {
namespace {

/// What the libraries can do after the bias.
struct Ending {
  const Value* residual = nullptr;
  bool is_relu = false;

  static std::optional<Ending> of(const Layer& layer, const Match& match, const Site& site) {
    const Shape& shape = layer.node->output()->shape();
    if (match.outputs.size() != 1 || match.outputs[0]->shape() != shape) return std::nullopt;
    KernelWriter writer(match, site);
    const Index index = index_variables("%i", shape);
    const Expr total = Expr::argument(0, layer.node->output()->dtype());
    const Expr result = writer.element_after(*layer.node, total, index);

    std::vector<std::pair<const Value*, Expr>> sums = {{nullptr, total}};
    const View& output = site.view(match.outputs[0]);
    for (const Value* input : match.inputs) {
      if (input->constant || input->type != layer.node->output()->type) continue;
      const View& view = site.view(input);
      if (view.dtype != output.dtype || view.strides != output.strides || view.alignment() < kBufferAlignment) continue;
      const Expr residual = writer.element(*input, index);
      sums.insert(sums.end(), {{input, total + residual}, {input, residual + total}});
    }
    for (const auto& [residual, sum] : sums)
      if (result == sum || result == max(sum, 0)) return Ending{residual, result != sum};
    return std::nullopt;
  }
};

/// The precision in which a value's type holds operands.
Multiply exactness_of(int64_t bits) { return bits == 16 ? Multiply::Fp16 : Multiply::Exact; }

Kernel generate(const Problem& problem, const Ending& ending, const LibraryCall& call, int64_t workspace_bytes) {
  const Layer& layer = problem.layer;
  KernelWriter writer(problem.match, *problem.site);
  Arguments& arguments = writer.arguments();
  arguments.slot_of(*layer.input);
  add_weights(writer, layer, DType::UInt8, text("by filter, in {} bits", call.input_bits),
              std::bind_front(pack_by_filter, layer, exactness_of(call.input_bits)));
  const auto pack_bias = [layer, type = exactness_of(call.output_bits)] {
    std::vector<float> bias(layer.out_channels);
    if (layer.bias != nullptr) read_floats(layer.bias->constant.value(), 0, bias);
    Tensor packed(DType::UInt8, {layer.out_channels * operand_bytes(type)});
    store_operands(bias, type, packed.mutable_data());
    return packed;
  };
  Kernel kernel{
      .inputs = arguments.step_inputs(), .parameters = call.to_attributes(), .workspace_bytes = workspace_bytes};
  kernel.inputs.emplace_back(
      PackedConstant{layer.bias != nullptr ? std::vector{layer.bias} : std::vector<const Value*>(),
                     text("{} biases of {} bits", layer.out_channels, call.output_bits), pack_bias});
  if (ending.residual != nullptr) kernel.inputs.emplace_back(ending.residual);
  return kernel;
}

/// A library's ReLU may turn NaN into 0, and so hide a fault. Only a trial tells, since it depends on the algorithm.
bool keeps_nan(Library& library, Device& device, const LibraryCall& call, int64_t workspace_bytes) {
  const auto span_of = [](const Dims& shape, const Dims& strides) {
    return std::inner_product(shape.begin(), shape.end(), strides.begin(), int64_t{0});
  };
  const int64_t weights = call.input_shape[1] * call.output_shape[1] * element_count(call.filter);
  const int64_t output = span_of(call.output_shape, call.output_strides);
  const int64_t read_bytes = 4 * std::max({span_of(call.input_shape, call.input_strides), weights, output});
  try {
    const Memory nans = device.allocate(read_bytes);
    const Memory result = device.allocate(4 * output);
    const Memory workspace = device.allocate(std::max<int64_t>(workspace_bytes, 1));
    const std::shared_ptr<void> stream = device.create_stream();
    device.fill(nans.get(), 0xff, read_bytes, stream.get());
    device.fill(result.get(), 0, 4 * output, stream.get());
    library.enqueue(call,
                    {nans.get(),
                     nans.get(),
                     nans.get(),
                     call.adds_residual != 0 ? nans.get() : nullptr,
                     result.get(),
                     {workspace.get(), static_cast<size_t>(workspace_bytes)}},
                    stream.get());
    uint32_t first = 0;
    device.copy(&first, result.get(), call.output_bits / 8, stream.get());
    device.synchronize(stream.get());
    return std::isnan(read_real(call.output_bits == 16 ? DType::Float16 : DType::Float32, &first, 0));
  } catch (const Error&) {
    return false;
  }
}

class LibraryTactic : public GpuTactic {
 public:
  LibraryTactic(std::string_view library, const Gpu& gpu, Device& device) : GpuTactic(library, gpu), device_(device) {}

  bool is_foreign() const final { return true; }

  /// Every match will be timed, so only the longest that the library can do is offered.
  std::vector<Match> match(const Node& anchor, const Site& site) const final {
    const std::optional<Layer> layer = Layer::of(anchor);
    if (!layer || layer->weights == nullptr || !layer->rows().is_constant() || layer->rows() == 0) return {};
    std::vector<Match> matches = with_epilogues({&anchor}, anchor, site);
    std::erase_if(matches, [&](const Match& match) { return !call_for(Problem::of(match, site)); });
    for (const Match& match : std::views::reverse(matches))
      if (!candidates(match, site).empty()) return {match};
    return {};
  }

  std::vector<Candidate> candidates(const Match& match, const Site& site) const final {
    const std::shared_ptr<Library> library = library_of(device_, name());
    if (library == nullptr) return {};
    const Problem problem = Problem::of(match, site);
    const Ending ending = Ending::of(problem.layer, match, site).value();
    LibraryCall call = call_for(problem).value();
    call.version = library->version();
    std::vector<Candidate> candidates;
    for (const Library::Algorithm& algorithm : library->algorithms_for(call, site.workspace_bytes)) {
      call.algorithm = algorithm.id;
      if (ending.is_relu && !keeps_nan(*library, device_, call, algorithm.workspace_bytes)) continue;
      candidates.push_back({text("algorithm {}", candidates.size()),
                            2 * gpu().step_us() + gpu().transfer_us(problem.work.bytes()),
                            [=] { return generate(problem, ending, call, algorithm.workspace_bytes); }});
    }
    return candidates;
  }

 protected:
  /// Fills in the call's shapes and window. Returns false if the library cannot take them.
  virtual bool describe(const Problem& problem, LibraryCall& call) const = 0;

 private:
  std::optional<LibraryCall> call_for(const Problem& problem) const {
    const Layer& layer = problem.layer;
    const std::optional<Ending> ending = Ending::of(layer, problem.match, *problem.site);
    const bool is_known = !has_8_bits(problem.multiply) && problem.multiply != Multiply::Bf16;
    if (!is_known || !ending || !is_input_ready(problem)) return std::nullopt;
    const View& input = problem.site->view(layer.input);
    const View& output = problem.site->view(problem.match.outputs[0]);
    const auto is_fixed = [](const View& view) {
      const auto is_an_int = [](const Expr& size) { return size.is_constant() && size.value() < 1 << 30; };
      return std::ranges::all_of(view.shape, is_an_int) && std::ranges::all_of(view.strides, is_an_int) &&
             is_an_int(dot(view.shape, view.strides));
    };
    if (!is_fixed(input) || !is_fixed(output) || !output.conforms_to(layer.layout_for(*layer.node->output())) ||
        (output.dtype != input.dtype && output.dtype != DType::Float32))
      return std::nullopt;
    LibraryCall call{.library = std::string(name()),
                     .input_bits = bit_width(input.dtype),
                     .output_bits = bit_width(output.dtype),
                     .allows_tf32 = problem.multiply == Multiply::Tf32 && gpu().has_mma(Multiply::Tf32),
                     .groups = layer.groups,
                     .adds_residual = ending->residual != nullptr,
                     .ends_in_relu = ending->is_relu};
    return describe(problem, call) ? std::optional(call) : std::nullopt;
  }

  Device& device_;
};

class CudnnTactic final : public LibraryTactic {
 public:
  CudnnTactic(const Gpu& gpu, Device& device) : LibraryTactic(kCudnn, gpu, device) {}

 private:
  bool describe(const Problem& problem, LibraryCall& call) const override {
    const Layer& layer = problem.layer;
    const auto pads_evenly = [](const Layer::Axis& axis) {
      return axis.pad_before.constant() >= 0 &&
             floor_div(axis.in + 2 * axis.pad_before - axis.reach(), axis.stride) + 1 == axis.out;
    };
    const bool is_depthwise = layer.groups > 1 && layer.is_channelwise();
    if (layer.node->is(ops::kMatMul) || is_depthwise || call.input_bits != call.output_bits || !pads_evenly(layer.y) ||
        !pads_evenly(layer.x))
      return false;
    call.input_shape = {layer.images.value(), layer.in_channels, layer.y.in.value(), layer.x.in.value()};
    call.output_shape = {layer.images.value(), layer.out_channels, layer.y.out.value(), layer.x.out.value()};
    call.filter = {layer.y.filter, layer.x.filter};
    call.padding = {layer.y.pad_before.value(), layer.x.pad_before.value()};
    call.strides = {layer.y.stride, layer.x.stride};
    call.dilations = {layer.y.dilation, layer.x.dilation};

    const auto find_strides = [&](const Value& value, const Dims& shape, Dims& strides) {
      const std::optional<Expr> bytes = even_pitch(problem, value);
      if (!bytes) return false;
      const int64_t pitch = bytes->value() / element_bytes(value, *problem.site);
      strides = {shape[2] * shape[3] * pitch, 1, shape[3] * pitch, pitch};
      return true;
    };
    return find_strides(*layer.input, call.input_shape, call.input_strides) &&
           find_strides(*problem.match.outputs[0], call.output_shape, call.output_strides);
  }
};

class CublasLtTactic final : public LibraryTactic {
 public:
  CublasLtTactic(const Gpu& gpu, Device& device) : LibraryTactic(kCublasLt, gpu, device) {}

 private:
  bool describe(const Problem& problem, LibraryCall& call) const override {
    const Layer& layer = problem.layer;
    const std::optional<Expr> input_pitch = even_pitch(problem, *layer.input);
    const std::optional<Expr> output_pitch = even_pitch(problem, *problem.match.outputs[0]);
    if (layer.groups > 1 || !layer.y.is_pointwise() || !layer.x.is_pointwise() || !input_pitch || !output_pitch)
      return false;
    call.input_shape = {1, layer.in_channels, 1, layer.rows().value()};
    call.output_shape = {1, layer.out_channels, 1, layer.rows().value()};
    call.input_strides = {0, 1, 0, input_pitch->value() * 8 / call.input_bits};
    call.output_strides = {0, 1, 0, output_pitch->value() * 8 / call.output_bits};
    return true;
  }
};

}  // namespace

std::unique_ptr<Tactic> cudnn_tactic(const Gpu& gpu, Device& device) {
  return std::make_unique<CudnnTactic>(gpu, device);
}

std::unique_ptr<Tactic> cublas_lt_tactic(const Gpu& gpu, Device& device) {
  return std::make_unique<CublasLtTactic>(gpu, device);
}

}  // namespace eaves::cuda
