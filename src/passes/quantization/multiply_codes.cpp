// With x and w for codes, and x0 and w0 for their zero points, a layer's sum of (x - x0) (w - w0) is
//   the sum of x w,  less the sum of x w0,  less x0 times the sum of (w - w0).
// The last is a number for each channel. The second is another 8-bit layer, needed only if w - w0 exceeds 8 bits.
#include <algorithm>

#include "base/elements.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/filters.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/quantization.h"
#include "passes/quantization/sweeps.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

/// The scales or zero points of a layer's weights, if they vary only from one output channel to the next.
std::optional<std::vector<double>> by_channel(const Value& parameter, const ops::Filters& filters) {
  const Tensor& tensor = *parameter.constant;
  if (tensor.element_count() == 1) return std::vector(filters.count, reals_of(tensor).front());
  const int axis = filters.axis - (std::ssize(filters.shape) - parameter.rank());
  if (axis < 0 || tensor.shape()[axis] != filters.count || tensor.element_count() != filters.count) return std::nullopt;
  return reals_of(tensor);
}

struct Weights {
  Tensor codes;                ///< Int8, or else Float8E4M3FN.
  std::vector<double> zeros;   ///< Empty if all are 0.
  std::vector<double> totals;  ///< For each channel, of the codes less their zero point.
};

template <class Code>
Weights signed_weights(const Tensor& given, std::vector<double> zeros, const ops::Filters& filters) {
  const Code* const from = given.data<Code>();
  std::vector<int> shifts(zeros.begin(), zeros.end());
  Weights weights{.totals = std::vector<double>(filters.count)};
  bool fits = true;
  filters.for_each([&](int64_t position, int64_t channel) {
    const int centred = from[position] - shifts[channel];
    fits &= centred == static_cast<int8_t>(centred);
    weights.totals[channel] += centred;
  });
  if (!fits) {
    std::ranges::fill(shifts, std::is_signed_v<Code> ? 0 : 128);
    for (double& zero : zeros) zero -= shifts.front();
    weights.zeros = std::move(zeros);
  }
  weights.codes = Tensor(DType::Int8, given.shape());
  auto* const to = weights.codes.mutable_data<int8_t>();
  filters.for_each(
      [&](int64_t position, int64_t channel) { to[position] = static_cast<int8_t>(from[position] - shifts[channel]); });
  return weights;
}

Weights weights_of(const Tensor& given, const std::vector<double>& zeros, const ops::Filters& filters) {
  if (given.dtype() == DType::Int8) return signed_weights<int8_t>(given, zeros, filters);
  if (given.dtype() == DType::UInt8) return signed_weights<uint8_t>(given, zeros, filters);
  return {.codes = given, .totals = zeros};
}

/// Rewrites one layer.
class Layer {
 public:
  Layer(Graph& graph, const Node& node, ops::Filters filters)
      : graph_(graph),
        node_(node),
        filters_(std::move(filters)),
        input_(*node.inputs[0]->producer),
        working_(ops::accumulator_of(node.output()->dtype())) {}

  Value* of_codes(const Weights& weights, std::span<const double> scales) {
    pad_input();
    Value* sums = multiply(weights.codes);
    if (!weights.zeros.empty())
      sums = ops::map(graph_, std::minus<Expr>(), sums, multiply(filters_of_zero_points(weights.zeros)));

    const auto wide = [&](const Expr& x) { return cast(working_, x); };
    const auto step = [&](const Expr& input, const Expr& filter) { return wide(input) * filter; };
    Value* scale = compacted(graph_, ops::map(graph_, step, input_.inputs[1], along_channels(scales)));
    const auto shift = [&](const Expr& added, const Expr& zero, const Expr& total, const Expr& times) {
      return wide(added) - wide(zero) * total * times;
    };
    Value* offset =
        compacted(graph_, ops::map(graph_, shift, bias(), input_.inputs[2], along_channels(weights.totals), scale));
    const auto finish = [&](const Expr& sum, const Expr& times, const Expr& plus) {
      return cast(node_.output()->dtype(), wide(sum) * times + plus);
    };
    return ops::map(graph_, finish, sums, scale, offset);
  }

 private:
  /// An 8-bit layer pads with the code 0, which must stand for the number 0.
  void pad_input() {
    codes_ = input_.inputs[0];
    if (!node_.is(ops::kConv)) return;
    window_ = ops::Window::of(node_);
    const Shape none(window_.size.size());
    if (number_of(input_.inputs[2]) == 0 || (window_.pads_before == none && window_.pads_after == none)) return;
    Shape before = std::exchange(window_.pads_before, none);
    Shape after = std::exchange(window_.pads_after, none);
    for (Shape* amounts : {&before, &after}) amounts->insert(amounts->begin(), 2, 0);
    codes_ = ops::pad(graph_, codes_, before, after, ops::PadMode::Constant, input_.inputs[2]);
  }

  Value* multiply(const Tensor& codes) {
    Value* weights = graph_.add_constant(codes);
    return node_.is(ops::kConv) ? ops::eight_bit_conv(graph_, codes_, weights, window_, ops::groups_of(node_))
                                : ops::eight_bit_matmul(graph_, codes_, weights, ops::transposes_b(node_));
  }

  Tensor filters_of_zero_points(std::span<const double> zeros) const {
    Tensor codes(DType::Int8, filters_.shape);
    auto* const to = codes.mutable_data<int8_t>();
    filters_.for_each([&](int64_t position, int64_t channel) { to[position] = static_cast<int8_t>(zeros[channel]); });
    return codes;
  }

  /// The shape in which a number for each channel broadcasts to the result.
  Dims channel_shape() const {
    Dims shape(node_.is(ops::kConv) ? node_.output()->rank() - 1 : 1, 1);
    shape.front() = filters_.count;
    return shape;
  }

  Value* along_channels(std::span<const double> numbers) {
    return graph_.add_constant(tensor_of_reals(working_, channel_shape(), numbers));
  }

  Value* bias() {
    if (node_.inputs.size() == 2) return add_number(graph_, working_, 0);
    return compacted(graph_, ops::reshape(graph_, node_.inputs[2], to_shape(channel_shape())));
  }

  Graph& graph_;
  const Node& node_;
  const ops::Filters filters_;
  const Node& input_;  ///< Its kDequantize.
  const DType working_;
  Value* codes_ = nullptr;
  ops::Window window_;
};

Value* multiply(Graph& graph, const Node& node, const LayerFilter& is_wanted) {
  const std::optional<ops::Filters> filters = ops::Filters::of(node);
  if (!filters) return nullptr;
  const Node* input = produced_by(node.inputs[0], ops::kDequantize);
  const Node* weights = produced_by(node.inputs[1], ops::kDequantize);
  if (input == nullptr || weights == nullptr || !is_per_tensor(*input) || !is_constant(*weights) ||
      weights->inputs[0]->shape() != node.inputs[1]->shape())
    return nullptr;
  const auto scales = by_channel(*weights->inputs[1], *filters);
  const auto zeros = by_channel(*weights->inputs[2], *filters);
  const DType codes = input->inputs[0]->dtype();
  if (!scales || !zeros || is_float(codes) != is_float(weights->inputs[0]->dtype())) return nullptr;
  if (is_float(codes) && (number_of(input->inputs[2]) != 0 || std::ranges::count(*zeros, 0) != filters->count))
    return nullptr;
  if (is_wanted && !is_wanted(node, codes)) return nullptr;

  graph.set_origin(merged(merged(node.sources, input->sources), weights->sources));
  return Layer(graph, node, *filters).of_codes(weights_of(*weights->inputs[0]->constant, *zeros, *filters), *scales);
}

}  // namespace

void multiply_codes(Graph& graph, const LayerFilter& is_wanted) {
  rewrite(graph, [&](Graph& same, const Node& node) { return multiply(same, node, is_wanted); });
}

}  // namespace eaves::passes
