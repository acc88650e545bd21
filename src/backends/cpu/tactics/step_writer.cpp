#include "backends/cpu/tactics/step_writer.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/operations/geometry.h"
#include "backends/cpu/operations/sink.h"
#include "backends/cpu/tactics/filters.h"
#include "backends/cpu/tactics/tactics.h"
#include "base/elements.h"
#include "base/fail.h"
#include "ops/compose.h"
#include "ops/matmul.h"
#include "ops/window.h"
#include "plan/operand_constant.h"

namespace eaves::cpu {
namespace {

/// The rows of a product's A. Those that lie unevenly pass for the pixels of images.
void set_rows(GeometryOf<Expr>& geometry, const View& a) {
  if (const std::optional<Expr> pitch = row_pitch_of(a)) {
    geometry.x.pitch = *pitch;
    return;
  }
  const auto size = [&](size_t back) { return back <= a.shape.size() ? a.shape.end()[-back] : 1; };
  const auto pitch = [&](size_t back) { return back <= a.shape.size() ? a.strides.end()[-back] : 0; };
  geometry.channel_pitch = pitch(1);
  for (const auto& [axis, back] : {std::pair(&geometry.x, 2), {&geometry.y, 3}}) {
    axis->in = axis->out = size(back);
    axis->pitch = pitch(back);
  }
  geometry.images = size(4);
  geometry.image_pitch = pitch(4);
}

std::optional<PlainEpilogue> as_plain(const Formula& formula) {
  const std::optional<Expr> pitch = formula.pitch_of(formula.position);
  Expr value = formula.value;
  if (!pitch || value.dtype() != DType::Float32) return std::nullopt;
  PlainEpilogue plain{.pitch = *pitch};
  std::tie(plain.low, plain.high) = peel_clamp(value);
  const auto is_residual = [&](const Expr& operand) {
    return operand.op() == Op::Load && always(operand.operand(0)) && formula.pitch_of(operand.operand(1));
  };
  if (const auto residual = peel(value, Op::Add, is_residual)) {
    plain.residual = (*residual)->slot;
    plain.residual_pitch = formula.pitch_of(residual->operand(1)).value();
  }
  return value == Expr::argument(0, DType::Float32) ? std::optional(plain) : std::nullopt;
}

}  // namespace

StepWriter::StepWriter(std::string operation, const Match& match, const Site& site) : match_(match), site_(site) {
  set("operation", std::move(operation));
  kernel_.arithmetic.is_plain = true;
}

int64_t StepWriter::add(const Value& value) {
  if (value.constant)
    add(OperandConstant::of(value, site_).packed);
  else
    kernel_.inputs.emplace_back(&value);
  return slots_[&value] = std::ssize(kernel_.inputs) - 1;
}

int64_t StepWriter::add(PackedConstant constant) {
  kernel_.inputs.emplace_back(std::move(constant));
  return std::ssize(kernel_.inputs) - 1;
}

View StepWriter::view_of(const Value& value) const {
  return value.constant ? View::of(0, value.dtype(), value.shape(), OperandConstant::of(value, site_).layout)
                        : site_.view(&value);
}

Expr StepWriter::element_of(const Value& result, const Index& index, const Node* computed) {
  const auto boundary = [&](const Value& value, const Index& at, const Expr& guard) -> std::optional<Expr> {
    if (computed != nullptr && value.producer == computed) return result_of_kernel(*computed, at);
    if (match_.covers(value.producer)) return std::nullopt;
    const View view = view_of(value);
    const auto slot = static_cast<int>(slots_.contains(&value) ? slots_.at(&value) : add(value));
    return cast(value.dtype(), Expr::load(slot, view.dtype, std::array{dot(at, view.strides)}, guard));
  };
  Expr element = ops::compose(result, index, boundary);
  if (computed == nullptr || computed->output()->dtype() != DType::Int32) return element;
  // A window's sum of bytes is a whole float already.
  const Expr sum = Expr::argument(0, DType::Float32);
  const Expr detour = cast(DType::Float32, cast(DType::Int32, unary(Op::Round, sum)));
  return replaced(element, detour, sum);
}

Expr StepWriter::result_of_kernel(const Node& node, const Index& index) {
  const DType dtype = node.output()->dtype();
  const Expr sum = Expr::argument(0, DType::Float32);
  if (!is_float(dtype))
    return is_window(layer_of(node).value(), site_) ? cast(dtype, unary(Op::Round, sum)) : Expr::argument(0, dtype);
  if (node.inputs.size() < 3 || node.inputs[2]->constant) return cast(dtype, sum);
  // Kernels add only a bias of contiguous floats, and one that is not constant may be of any type and stride.
  const Expr& channel = node.is(ops::kMatMul) ? index.back() : index[1];
  return cast(dtype, sum + cast(DType::Float32, element_of(*node.inputs[2], {channel}, nullptr)));
}

Formula StepWriter::formula_at(const Index& index, const Node* computed) {
  const View output = view_of(*match_.outputs[0]);
  return {.value = cast(output.dtype, element_of(*match_.outputs[0], index, computed)),
          .position = dot(index, output.strides)};
}

void StepWriter::add_matrices(const std::string& name, const Node& product, size_t operand) {
  const Shape& shape = product.output()->shape();
  Shape strides = view_of(*product.inputs[operand]).strides;
  if (operand == 1 && ops::transposes_b(product)) std::swap(strides.end()[-2], strides.back());
  set(name, add(*product.inputs[operand]));
  set(name + "_batches", Shape(shape.begin(), shape.end() - 2));
  set(name + "_strides", std::move(strides));
}

void StepWriter::set_geometry(std::string name, const LayerGeometry& layer) {
  const bool is_stored = !match_.covers(layer.input->producer);
  const View input =
      is_stored ? view_of(*layer.input)
                : View::of(0, DType::Float32, layer.input->shape(), Layout::channels_last(layer.input->rank()));
  if (is_half(input.dtype) && !layer.node->is(ops::kMatMul))
    fail(ErrorKind::Unsupported, "EAVES_CPU_FP16 serves no convolution or pool; unset it");
  const auto axis = [&](const LayerGeometry::Axis& given, size_t back) {
    GeometryOf<Expr>::Axis result{
        given.in, given.out, given.filter, given.stride, given.dilation, given.pad_before, input.strides.end()[-back]};
    const ops::Pooling pooling = layer.node->is(ops::kPool) ? ops::Pooling::of(*layer.node) : ops::Pooling();
    if (pooling.counted_before.size() >= back) result.counted_before = pooling.counted_before.end()[-back];
    if (pooling.counted_after.size() >= back) result.counted_after = pooling.counted_after.end()[-back];
    return result;
  };
  GeometryOf<Expr> geometry{layer.images,      input.strides[0],   axis(layer.y, 2), axis(layer.x, 1),
                            layer.in_channels, layer.out_channels, layer.groups};
  geometry.is_planar = int64_t{reads_planes(layer, site_)};
  geometry.channel_pitch = is_thin(layer) ? input.strides[1] : 1;
  if (layer.node->is(ops::kMatMul)) set_rows(geometry, input);
  Shape fields;
  geometry.for_each_field([&](const Expr& field) { fields.push_back(field); });
  set(std::move(name), std::move(fields));
}

void StepWriter::add_window(const LayerGeometry& layer) {
  set_geometry("window", layer);
  set("kind", window_kind(layer));
  set("window_weights", layer.weights != nullptr ? add(depthwise_filters(layer)) : -1);
}

int64_t StepWriter::add_bias(const Node& anchor) {
  if (anchor.inputs.size() < 3 || !anchor.inputs[2]->constant) return -1;
  const Value& bias = *anchor.inputs[2];
  return add(PackedConstant{{&bias}, "float32", [&bias] { return floats_of(bias); }});
}

Formula StepWriter::epilogue_of(const Node& anchor) {
  const Shape& shape = anchor.output()->shape();
  const Index index = index_variables("%i", shape);
  Formula formula = formula_at(index, &anchor);
  const int rank = anchor.output()->rank();
  for (const int64_t axis : (anchor.is(ops::kMatMul) ? Layout::row_major(rank) : Layout::channels_last(rank)).order) {
    formula.variables.push_back(index[axis]);
    formula.extents.push_back(shape[axis]);
  }
  return formula;
}

void StepWriter::add_staged_epilogue(const Node& anchor) {
  set("bias", int64_t{-1});
  set(epilogue_of(anchor));
}

void StepWriter::add_epilogue(const Node& anchor) {
  set("bias", add_bias(anchor));
  const Formula formula = epilogue_of(anchor);
  if (const std::optional<PlainEpilogue> plain = as_plain(formula))
    plain->write(kernel_.parameters);
  else
    set(formula);
}

std::pair<double, double> peel_clamp(Expr& value) {
  const auto is_bound = [](const Expr& operand) { return operand.is_constant() && !std::isnan(operand->real); };
  const std::optional<Expr> high = peel(value, Op::Min, is_bound);
  const std::optional<Expr> low = peel(value, Op::Max, is_bound);
  return {low ? (*low)->real : -kInfinity, high ? (*high)->real : kInfinity};
}

std::string window_kind(const LayerGeometry& layer) {
  if (layer.weights != nullptr) return "depthwise";
  return takes_maximum(layer) ? "maximum" : "average";
}

std::optional<Expr> row_pitch_of(const View& view) {
  const Index index = index_variables("%i", view.shape);
  return Formula{.variables = index, .extents = view.shape}.pitch_of(dot(index, view.strides));
}

}  // namespace eaves::cpu
