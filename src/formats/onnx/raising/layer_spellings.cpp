// Convolutions, pools, products, reductions and resizing.
#include <cmath>

#include "formats/onnx/raising/formula.h"
#include "formats/onnx/raising/spellings.h"
#include "ops/elementwise.h"
#include "ops/evaluator.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/window.h"

namespace eaves::onnx {
namespace {

using Results = std::optional<Names>;

bool is_undilated(const ops::Window& window) { return std::ranges::max(window.dilations) == 1; }

model::Attributes attributes_of(const ops::Window& window) {
  model::Attributes attributes{{"kernel_shape", window.size}, {"strides", window.strides}};
  if (!is_undilated(window)) attributes["dilations"] = window.dilations;
  return attributes;
}

/// Nothing unless the attribute "pads" can hold them.
std::optional<Dims> fixed_pads(const ops::Window& window) {
  Shape both = window.pads_before;
  both.insert(both.end(), window.pads_after.begin(), window.pads_after.end());
  const std::optional<Dims> pads = static_dims(both);
  return pads && std::ranges::min(*pads) >= 0 ? pads : std::nullopt;
}

bool pads_to_same_size(const ops::Window& window, const Shape& image) {
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    const int64_t stride = window.strides[axis];
    const Expr all = max(window.size[axis] - 1 - floor_mod(image[axis + 2] - 1, stride), 0);
    if (window.size[axis] < stride || window.pads_before[axis] != floor_div(all, 2) ||
        window.pads_after[axis] != all - floor_div(all, 2))
      return false;
  }
  return is_undilated(window);
}

/// Says how to pad in the attributes, if they can. Runtimes refuse to pad a pool by its whole window.
bool describe_padding(const Request& request, const ops::Window& window, model::Attributes& attributes) {
  if (const std::optional<Dims> pads = fixed_pads(window)) {
    for (size_t i = 0; request.node.is(ops::kPool) && i < pads->size(); ++i)
      if ((*pads)[i] >= window.size[i % window.size.size()]) return false;
    attributes["pads"] = *pads;
    return true;
  }
  if (!pads_to_same_size(window, request.input_shape())) return false;
  attributes["auto_pad"] = "SAME_UPPER";
  return true;
}

/// Adds the window's padding with a node of its own or, if `sign` is -1, crops it.
Name padded(const Request& request, const Name& image, const ops::Window& window, int sign, double fill) {
  Shape amounts;
  for (const Shape* side : {&window.pads_before, &window.pads_after}) {
    amounts.insert(amounts.end(), {0, 0});
    for (const Expr& amount : *side) amounts.push_back(amount * sign);
  }
  Scribe& scribe = request.scribe;
  return scribe.add("Pad",
                    {image, scribe.vector(amounts), scribe.scalar(Expr::real(computing_type(request.dtype()), fill))});
}

Names wide_inputs(const Request& request) {
  Names inputs;
  while (inputs.size() < request.inputs.size()) inputs.push_back(request.wide(inputs.size()));
  return inputs;
}

Results spell_conv(const Request& request) {
  if (!is_float(request.dtype())) return std::nullopt;
  const ops::Window window = ops::Window::of(request.node);
  model::Attributes attributes = attributes_of(window);
  attributes["group"] = ops::groups_of(request.node);
  Names inputs = wide_inputs(request);
  if (!describe_padding(request, window, attributes)) inputs[0] = padded(request, inputs[0], window, 1, 0);
  return request.narrowed(request.scribe.add("Conv", inputs, attributes));
}

Results spell_conv_transpose(const Request& request) {
  if (!is_float(request.dtype())) return std::nullopt;
  Scribe& scribe = request.scribe;
  const ops::Window window = ops::Window::of(request.node);
  model::Attributes attributes = attributes_of(window);
  attributes["group"] = ops::groups_of(request.node);
  const Names inputs = wide_inputs(request);
  if (const std::optional<Dims> pads = fixed_pads(window)) {
    attributes["pads"] = *pads;
    return request.narrowed(scribe.add("ConvTranspose", inputs, attributes));
  }
  const Name sums = padded(request, scribe.add("ConvTranspose", {inputs[0], inputs[1]}, attributes), window, -1, 0);
  if (inputs.size() == 2) return request.narrowed(sums);
  Shape channels(request.shape().size() - 1, 1);
  channels[0] = request.shape()[1];
  return request.narrowed(scribe.add("Add", {sums, scribe.reshaped(inputs[2], channels)}));
}

Results spell_pool(const Request& request) {
  const ops::Window window = ops::Window::of(request.node);
  const ops::Pooling pooling = ops::Pooling::of(request.node);
  const bool is_max = pooling.kind == ops::Pooling::Kind::Max;
  const auto counts = [&](const Shape& before, const Shape& after) {
    const auto is = [](Shape counted, const Shape& amounts) {
      counted.resize(amounts.size());
      return counted == amounts;
    };
    return is(pooling.counted_before, before) && is(pooling.counted_after, after);
  };
  const Shape none(window.size.size());
  const bool counts_none = counts(none, none);
  const bool counts_all = counts(window.pads_before, window.pads_after);
  if (!is_float(request.dtype()) || !(is_max || (is_undilated(window) && (counts_none || counts_all))))
    return std::nullopt;

  model::Attributes attributes = attributes_of(window);
  Name image = request.wide(0);
  if (!describe_padding(request, window, attributes)) {
    if (!is_max && !counts_all) return std::nullopt;
    image = padded(request, image, window, 1, is_max ? -HUGE_VAL : 0);
  }
  if (!is_max && !counts_none) attributes["count_include_pad"] = 1;
  return request.narrowed(request.scribe.add(is_max ? "MaxPool" : "AveragePool", {image}, attributes));
}

Results spell_matmul(const Request& request) {
  Scribe& scribe = request.scribe;
  Names inputs = wide_inputs(request);
  const bool transposes = ops::transposes_b(request.node);
  if (is_float(request.dtype()) && request.shape().size() == 2 && (transposes || inputs.size() == 3))
    return request.narrowed(scribe.add("Gemm", inputs, {{"transB", int64_t{transposes}}}));
  if (transposes) {
    Dims permutation(request.input_shape(1).size());
    std::iota(permutation.begin(), permutation.end(), 0);
    std::swap(permutation.end()[-1], permutation.end()[-2]);
    inputs[1] = scribe.add("Transpose", {inputs[1]}, {{"perm", permutation}});
  }
  const Name product = scribe.add("MatMul", {inputs[0], inputs[1]});
  return request.narrowed(inputs.size() == 3 ? scribe.add("Add", {product, inputs[2]}) : product);
}

Results spell_reduce(const Request& request) {
  constexpr std::string_view kOperators[] = {"ReduceSum", "ReduceMean", "ReduceProd", "ReduceMin", "ReduceMax"};
  const Dims& axes = ops::axes_of(request.node);
  if (axes.empty()) return request.inputs;
  ops::Reduction reduction = ops::reduction_of(request.node);
  // Unlike the extremes of integers, these are right for no flags at all.
  if (request.dtype() == DType::Bool && reduction == ops::Reduction::Min) reduction = ops::Reduction::Product;
  if (request.dtype() == DType::Bool && reduction == ops::Reduction::Max) reduction = ops::Reduction::Sum;
  return request.narrowed(
      request.scribe.add(kOperators[static_cast<int>(reduction)], {request.wide(0), request.scribe.integers(axes)}));
}

Results spell_arg_reduce(const Request& request) {
  const Node& node = request.node;
  return Names{
      request.scribe.add(ops::reduction_of(node) == ops::Reduction::Min ? "ArgMin" : "ArgMax", {request.wide(0)},
                         {{"axis", ops::axis_of(node)}, {"select_last_index", node.attributes.get<int64_t>("last")}})};
}

Results spell_softmax(const Request& request) {
  const bool is_logarithm = request.node.attributes.get<int64_t>("logarithm") != 0;
  return request.narrowed(request.scribe.add(is_logarithm ? "LogSoftmax" : "Softmax", {request.wide(0)},
                                             {{"axis", ops::axis_of(request.node)}}));
}

/// One of the rules by which ONNX's Resize finds where a result's index lies in the input.
struct Transformation {
  const char* name;
  double (*position)(double index, double in, double out);
};

constexpr Transformation kTransformations[] = {
    {"asymmetric", [](double index, double in, double out) { return index * in / out; }},
    {"half_pixel", [](double index, double in, double out) { return (index + 0.5) * in / out - 0.5; }},
    {"align_corners", [](double index, double in, double out) { return out > 1 ? index * (in - 1) / (out - 1) : 0; }},
};

/// Whether an axis is resized by this rule, for these values of the free sizes. A nearest neighbour must be the floor
/// of a position that rounding cannot move.
bool follows(const Transformation& rule, const Request& request, size_t axis, const Bindings& sizes) {
  const ops::Resizing resizing = ops::Resizing::of(request.node);
  const int64_t in = evaluate(request.input_shape()[axis], sizes);
  const int64_t out = evaluate(request.shape()[axis], sizes);
  const bool is_nearest = resizing.filter == ops::Resizing::Filter::Nearest;
  if (in < 1 || out < 1 || (is_nearest && (out % in != 0 || &rule != kTransformations))) return false;

  const Index index{Expr::symbol("%i")};
  Dims positions(out);
  std::iota(positions.begin(), positions.end(), 0);
  const Expr coordinate = cast(DType::Float64, ops::call(resizing.coordinates[axis], index));
  const auto found = ops::evaluate_at(coordinate, index, {out}, positions, {}, sizes, ops::Rounding::Declared);
  return std::ranges::all_of(positions, [&](int64_t i) {
    const double wanted = rule.position(static_cast<double>(i), static_cast<double>(in), static_cast<double>(out));
    return std::abs(found[i].real - (is_nearest ? std::floor(wanted) : wanted)) <= 1e-6 * static_cast<double>(in);
  });
}

/// Several values for each free size of a resize. Its coordinates are linear, so a few tell one rule from another.
std::vector<Bindings> sample_sizes(const Request& request) {
  std::vector<Bindings> samples(3);
  const auto sample = [&](const Expr& part) {
    if (part.op() != Op::Symbol) return;
    for (int64_t base = 211; Bindings & sizes : samples)
      sizes.emplace(part->name, std::min((base += 202) + 37 * std::ssize(sizes), part->range.max));
  };
  const ops::Resizing resizing = ops::Resizing::of(request.node);
  for (const Shape* list : {&request.input_shape(), &resizing.shape, &resizing.coordinates})
    for (const Expr& size : *list) visit(size, sample);
  return samples;
}

/// Runtimes resize an image of floats, with its channels first or last, and disagree about cubic filters.
Results spell_resize(const Request& request) {
  const ops::Resizing resizing = ops::Resizing::of(request.node);
  const auto keeps = [&](size_t axis) {
    return resizing.coordinates[axis].op() == Op::Argument && resizing.shape[axis] == request.input_shape()[axis];
  };
  if (resizing.filter == ops::Resizing::Filter::Cubic || resizing.exclude_outside || !is_float(request.dtype()) ||
      request.dtype() == DType::Float64 || resizing.shape.size() != 4 || !keeps(0) || !(keeps(1) || keeps(3)))
    return std::nullopt;

  const std::vector<Bindings> samples = sample_sizes(request);
  const auto* rule = std::ranges::find_if(kTransformations, [&](const Transformation& candidate) {
    for (size_t axis = 1; axis < 4; ++axis)
      for (const Bindings& sizes : samples)
        if (!keeps(axis) && !follows(candidate, request, axis, sizes)) return false;
    return true;
  });
  if (rule == std::end(kTransformations)) return std::nullopt;
  model::Attributes attributes{{"mode", "linear"}, {"coordinate_transformation_mode", rule->name}};
  if (resizing.filter == ops::Resizing::Filter::Nearest) {
    attributes["mode"] = "nearest";
    attributes["nearest_mode"] = "floor";
  }
  Scribe& scribe = request.scribe;
  // ONNX's inference refuses sizes whose number it cannot tell, as after a Loop.
  Name sizes = scribe.vector(resizing.shape);
  if (!static_dims(resizing.shape)) sizes = scribe.reshaped(sizes, {4});
  return request.narrowed(scribe.add("Resize", {request.wide(0), "", "", sizes}, attributes));
}

}  // namespace

Spellings layer_spellings() {
  return {{&ops::kArgReduce, spell_arg_reduce},
          {&ops::kConv, spell_conv},
          {&ops::kConvTranspose, spell_conv_transpose},
          {&ops::kMatMul, spell_matmul},
          {&ops::kPool, spell_pool},
          {&ops::kReduce, spell_reduce},
          {&ops::kResize, spell_resize},
          {&ops::kSoftmax, spell_softmax}};
}

}  // namespace eaves::onnx
