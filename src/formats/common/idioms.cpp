#include "formats/common/idioms.h"

#include <algorithm>
#include <numeric>

#include "base/elements.h"
#include "base/fail.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/ordering.h"
#include "ops/reduce.h"

namespace eaves::formats {

Shape part(const Shape& shape, int64_t first, int64_t end) {
  return {shape.begin() + first, shape.begin() + std::min(end, std::ssize(shape))};
}

Shape joined(std::initializer_list<Shape> parts) {
  Shape whole;
  for (const Shape& next : parts) whole.insert(whole.end(), next.begin(), next.end());
  return whole;
}

Dims axis_range(int64_t first, int64_t end) {
  Dims axes(std::max<int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Value* scalar_of(Graph& graph, const Expr& value) {
  if (!value.is_constant()) return ops::sizes(graph, value.dtype(), {}, {value});
  return graph.add_constant(is_float(value.dtype()) ? tensor_of_reals(value.dtype(), {}, {&value->real, 1})
                                                    : tensor_of_integers(value.dtype(), {}, {&value->integer, 1}));
}

Value* reshaped(Graph& graph, Value* input, Shape shape) {
  return shape == input->shape() ? input : ops::reshape(graph, input, std::move(shape));
}

Value* converted(Graph& graph, Value* input, DType dtype) {
  return dtype == input->dtype() ? input : ops::map(graph, [&](const Expr& x) { return cast(dtype, x); }, input);
}

Value* without_axes(Graph& graph, Value* input, const Dims& axes) {
  return reshaped(graph, input, without(input->shape(), to_shape(axes)));
}

Value* section(Graph& graph, Value* input, int64_t axis, const Expr& start, const Expr& size) {
  if (start == 0 && size == input->shape()[axis]) return input;
  return ops::slice(graph, input, with_axis(Shape(input->rank()), axis, start), Dims(input->rank(), 1),
                    with_axis(input->shape(), axis, size));
}

Value* flipped(Graph& graph, Value* input, int64_t axis) {
  Dims steps(input->rank(), 1);
  steps[axis] = -1;
  return ops::slice(graph, input, with_axis(Shape(input->rank()), axis, input->shape()[axis] - 1), steps,
                    input->shape());
}

Value* with_axis_moved(Graph& graph, Value* input, int64_t from, int64_t to) {
  if (from == to) return input;
  Dims permutation = axis_range(0, input->rank());
  permutation.erase(permutation.begin() + from);
  permutation.insert(permutation.begin() + to, from);
  return ops::transpose(graph, input, permutation);
}

Value* along(Graph& graph, Value* vector, int64_t axis, int rank) {
  return reshaped(graph, vector, with_axis(Shape(rank, 1), axis, product(vector->shape())));
}

Value* zeros(Graph& graph, DType dtype, Shape shape) {
  return ops::generate(graph, std::move(shape), Expr::integer(dtype, 0));
}

Value* sum(Graph& graph, Value* a, Value* b) {
  if (a == nullptr || b == nullptr) return a != nullptr ? a : b;
  return ops::map(graph, std::plus(), a, b);
}

Value* matrix_product(Graph& graph, Value* a, Value* b, Value* bias, bool transpose_b) {
  require(a->rank() > 0 && b->rank() > 0, "it cannot multiply scalars, and its inputs are {} and {}",
          to_string(a->shape()), to_string(b->shape()));
  Value* rows = a->rank() == 1 ? ops::reshape(graph, a, {1, a->shape()[0]}) : a;
  Value* columns = b->rank() == 1 ? ops::reshape(graph, b, {b->shape()[0], 1}) : b;
  Value* result = ops::matmul(graph, rows, columns, bias, transpose_b);
  Dims added;
  if (a->rank() == 1) added.push_back(result->rank() - 2);
  if (b->rank() == 1) added.push_back(result->rank() - 1);
  return without_axes(graph, result, added);
}

Value* reversed_sequences(Graph& graph, Value* input, Value* lengths, int64_t time_axis, int64_t batch_axis) {
  return ops::indexed(graph, input->shape(), [&](Reader& at, const Index& i) {
    const Expr length = cast(DType::Int64, at(lengths, {i[batch_axis]}));
    const Expr& time = i[time_axis];
    return at(input, with_axis(i, time_axis, select(less(time, length), length - 1 - time, time)));
  });
}

// A sample's class is the number of cumulative probabilities that its draw reaches.
Value* drawn_classes(Graph& graph, Value* logits, Value* draws, DType dtype) {
  Value* cumulative = ops::cumulate(graph, ops::softmax(graph, logits, 1), Op::Add, 1);
  const Expr last = logits->shape()[1] - 1;
  return ops::indexed_reduce(graph, draws->shape(), Op::Add, {last}, [&](Reader& at, const Index& i, const Index& k) {
    return cast(dtype, less_equal(at(cumulative, {i[0], k[0]}), at(draws, i) * at(cumulative, {i[0], last})));
  });
}

Expr coordinate_at(const Expr& position, const Shape& shape, const Expr& axis) {
  const Index index = unflatten(position, shape);
  Expr entry = 0;
  for (size_t which = 0; which < index.size(); ++which) entry = select(equal(axis, which), index[which], entry);
  return entry;
}

Expr is_among(const Shape& axes, int64_t axis) {
  Expr found = Expr::boolean(false);
  for (const Expr& candidate : axes) found = found | equal(candidate, axis);
  return found;
}

Expr entry_for(int64_t axis, const Shape& axes, std::span<const Expr> entries, Expr fallback) {
  for (size_t i = 0; i < axes.size(); ++i) fallback = select(equal(axes[i], axis), entries[i], fallback);
  return fallback;
}

Shape without(const Shape& shape, const Shape& axes) {
  require(axes.size() <= shape.size(), "it names {} axes of {}", axes.size(), to_string(shape));
  Shape places;  // Where each axis ends up, or -1.
  Expr kept = 0;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    places.push_back(select(is_among(axes, axis), -1, kept));
    kept = kept + cast(DType::Int64, !is_among(axes, axis));
  }
  Shape rest;
  while (rest.size() + axes.size() < shape.size()) rest.push_back(entry_for(std::ssize(rest), places, shape, 1));
  return rest;
}

Shape around(const Shape& shape, const Expr& axis) {
  Shape three(3, 1);
  for (int64_t other = 0; other < std::ssize(shape); ++other) {
    three[0] = three[0] * select(less(other, axis), shape[other], 1);
    three[1] = three[1] * select(equal(other, axis), shape[other], 1);
    three[2] = three[2] * select(less(axis, other), shape[other], 1);
  }
  return three;
}

DType working_type(DType dtype) { return ops::accumulator_of(dtype); }

Value* widened(Graph& graph, Value* input) { return converted(graph, input, working_type(input->dtype())); }

Expr widened(const Expr& element) { return cast(working_type(element.dtype()), element); }

bool broadcasts_to(const Shape& shape, const Shape& target) {
  const auto fits = [](const Expr& size, const Expr& wanted) { return size == 1 || !differ(size, wanted); };
  return shape.size() <= target.size() && std::equal(shape.rbegin(), shape.rend(), target.rbegin(), fits);
}

bool may_equal(const Shape& a, const Shape& b) { return std::ranges::equal(a, b, std::not_fn(differ)); }

Expr exact_quotient(const Expr& size, const Expr& divisor, std::string_view what) {
  require(!always(less_equal(divisor, 0)) && !differ(floor_mod(size, divisor), 0),
          "its {} is {}, but must be a multiple of {}", what, to_string(size), to_string(divisor));
  return floor_div(size, divisor);
}

void require_one_type(std::span<Value* const> inputs) {
  for (const Value* input : inputs) {
    if (input == nullptr || input->dtype() == inputs.front()->dtype()) continue;
    fail(ErrorKind::BadInput, "its inputs must have one type, not {} and {}; insert a Cast",
         to_string(inputs.front()->dtype()), to_string(input->dtype()));
  }
}

}  // namespace eaves::formats
