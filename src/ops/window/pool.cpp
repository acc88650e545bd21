#include <cmath>

#include "base/math.h"
#include "base/parallel.h"
#include "ops/checks.h"
#include "ops/host/float_loop.h"
#include "ops/window/sliding.h"

namespace eaves::ops {
namespace {

constexpr EnumAttribute<Pooling::Kind, 2> kKind{"kind", {"max", "average"}};

std::vector<TensorType> infer(const Node& node) {
  expect_operands(node, 1);
  const Value& input = *node.inputs[0];
  const Window window = checked_window(node);
  const Pooling pooling = Pooling::of(node);
  for (const Shape* counted : {&pooling.counted_before, &pooling.counted_after})
    if (!counted->empty()) expect_entries(node, "counted padding", counted->size(), window.size.size());
  require(pooling.kind == Pooling::Kind::Max ? input.dtype() != DType::Bool : is_float(input.dtype()),
          "this kind of pooling cannot take {}", to_string(input.dtype()));
  return {{input.dtype(), slid_shape(window, input.shape(), input.shape()[1])}};
}

Expr element(const Node& node, const Index& index, Operands& operands) {
  const Value& input = *node.inputs[0];
  const Window window = Window::of(node);
  const bool is_max = Pooling::of(node).kind == Pooling::Kind::Max;
  const Expr absent = is_max ? identity_of(Op::Max, input.dtype()) : Expr::integer(input.dtype(), 0);
  const DType working = is_max ? input.dtype() : accumulator_of(input.dtype());
  const Expr combined = operands.reduce(is_max ? Op::Max : Op::Add, to_shape(window.size), [&](const Index& k) {
    const Tap tap = tap_of(window, input.shape(), index, index[1], k);
    return cast(working, select(tap.inside, operands.load(0, tap.index, tap.inside), absent));
  });
  return is_max ? combined : cast(input.dtype(), combined / cast(working, pool_divisor(node, index)));
}

/// The divisor for each place of the window.
Tensor divisors_of(const Node& node, const Bindings& sizes, Dims shape) {
  shape[0] = shape[1] = 1;
  const Index index = index_variables("%i", to_shape(shape));
  return interpret(pool_divisor(node, index), index, shape, {}, sizes);
}

void pool_floats(const Node& node, std::span<const Tensor> inputs, const Bindings& sizes, Tensor& result) {
  constexpr int64_t kPlacesAtOnce = 256;
  const Sliding sliding(Window::of(node), sizes, inputs[0].shape(), result.shape());
  const bool is_max = Pooling::of(node).kind == Pooling::Kind::Max;
  const Tensor divisors = is_max ? Tensor() : divisors_of(node, sizes, result.shape());
  auto* const out = result.mutable_data<float>();
  parallel_for(ceil_div(sliding.places(), kPlacesAtOnce), [&](int64_t task) {
    const Range places = Range::piece(task, kPlacesAtOnce, sliding.places());
    const std::vector<int64_t> offsets = sliding.offsets(places);
    for (int64_t plane = 0; plane < result.shape()[0] * result.shape()[1]; ++plane) {
      const float* image = inputs[0].data<float>() + plane * sliding.image_area();
      for (int64_t place = places.first; place < places.end(); ++place) {
        double sum = 0;
        float largest = -INFINITY;
        bool saw_nan = false;
        for (int64_t tap = 0; tap < sliding.taps(); ++tap) {
          const int64_t at = offsets[tap * places.count + place - places.first];
          if (at < 0) continue;
          sum += image[at];
          largest = std::max(largest, image[at]);
          saw_nan |= std::isnan(image[at]);
        }
        const double pooled = is_max ? largest : sum / static_cast<double>(divisors.data<int64_t>()[place]);
        out[plane * sliding.places() + place] = saw_nan ? NAN : static_cast<float>(pooled);
      }
    }
  });
}

Expr flops(const Node& node) { return product(node.output()->shape()) * product(to_shape(Window::of(node).size)); }

}  // namespace

const Primitive kPool{.name = "pool",
                      .traits = Trait::Reduction | Trait::KeepsAxes,
                      .infer = infer,
                      .element = element,
                      .evaluate = with_float_loop<pool_floats>,
                      .flops = flops};

Value* pool(Graph& graph, Value* input, const Window& window, const Pooling& pooling) {
  Attributes attributes = attributes_of(window);
  auto [name, kind] = kKind.entry(pooling.kind);
  attributes.set(name, kind);
  attributes.set("counted_before", pooling.counted_before);
  attributes.set("counted_after", pooling.counted_after);
  return graph.add_node(kPool, {input}, std::move(attributes))->output();
}

Pooling Pooling::of(const Node& node) {
  return {kKind.read(node), sizes_attribute(node, "counted_before"), sizes_attribute(node, "counted_after")};
}

Expr pool_divisor(const Node& pool, const Index& index) {
  const Window window = Window::of(pool);
  const Pooling pooling = Pooling::of(pool);
  Expr divisor = 1;
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    const Expr before = pooling.counted_before.empty() ? Expr(0) : pooling.counted_before[axis];
    const Expr after = pooling.counted_after.empty() ? Expr(0) : pooling.counted_after[axis];
    const Expr corner = index[axis + 2] * window.strides[axis] - window.pads_before[axis];
    const auto taps_before = [&](const Expr& edge) {
      return clamp(ceil_div(edge - corner, window.dilations[axis]), 0, window.size[axis]);
    };
    const Expr first = before == window.pads_before[axis] ? Expr(0) : taps_before(-before);
    const Expr end = after == window.pads_after[axis] ? Expr(window.size[axis])
                                                      : taps_before(pool.inputs[0]->shape()[axis + 2] + after);
    divisor = divisor * (end - first);
  }
  return max(divisor, 1);  // A window that sees nothing averages to 0.
}

}  // namespace eaves::ops
