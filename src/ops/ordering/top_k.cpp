#include <algorithm>
#include <bit>

#include "ops/checks.h"
#include "ops/host/lines.h"
#include "ops/indexed.h"
#include "ops/movement.h"
#include "ops/ordering.h"

namespace eaves::ops {
namespace {

bool wants_largest(const Node& node) { return node.attributes.get<int64_t>("largest") != 0; }

const Expr& count_of(const Node& node) { return node.attributes.get<Expr>("count"); }

Expr assumption(const Node& node) { return less_equal(count_of(node), node.inputs[0]->shape()[axis_of(node)]); }

std::vector<TensorType> infer(const Node& node) {
  expect_operands(node, 1);
  const int64_t axis = checked_axis(node);
  wants_largest(node);  // Refuses a node without the flag.
  require(possibly(assumption(node)), "axis {} of {} has fewer than {} elements to pick", axis,
          to_string(node.inputs[0]->shape()), to_string(count_of(node)));
  return {{DType::Int64, with_axis(node.inputs[0]->shape(), axis, count_of(node))}};
}

Expr is_below(const Expr& a, const Expr& b) {
  return is_float(a.dtype()) ? less(a, b) | (equal(a, a) & !equal(b, b)) : less(a, b);
}

/// An element's place is the number of those that come before it. Each place then looks for its element.
std::vector<Value*> decompose(Graph& graph, const Node& node) {
  Value* input = node.inputs[0];
  const int64_t axis = axis_of(node);
  const Shape line = {input->shape()[axis]};
  const auto beats = [&](const Expr& a, const Expr& b) {
    return wants_largest(node) ? is_below(b, a) : is_below(a, b);
  };
  Value* places = indexed_reduce(graph, input->shape(), Op::Add, line, [&](Reader& at, const Index& i, const Index& k) {
    const Expr own = at(input, i);
    const Expr other = at(input, with_axis(i, axis, k[0]));
    return cast(DType::Int32, select(less(k[0], i[axis]), !beats(own, other), beats(other, own)));
  });
  return {indexed_reduce(graph, node.output()->shape(), Op::Add, line, [&](Reader& at, const Index& i, const Index& k) {
    const Expr place = cast(DType::Int64, at(places, with_axis(i, axis, k[0])));
    return required(assumption(node), select(equal(place, i[axis]), k[0], 0));
  })};
}

constexpr uint64_t kSign = uint64_t{1} << 63;

/// These two give an integer that sorts as `sorts_below` sorts the element.
uint64_t key_of(double element) {
  const auto size = std::bit_cast<uint64_t>(std::abs(element));
  const uint64_t sign = -static_cast<uint64_t>(std::signbit(element));
  return std::isnan(element) ? std::numeric_limits<uint64_t>::max() : kSign + ((size ^ sign) - sign);
}

uint64_t key_of(DType dtype, Scalar element) {
  if (is_float(dtype)) return key_of(element.real);
  return static_cast<uint64_t>(element.integer) ^ (dtype == DType::UInt64 ? 0 : kSign);
}

/// The first `count` of the elements that it is offered, by key and then by position.
class Leaders {
 public:
  explicit Leaders(int64_t count) : count_(count) {}

  /// In the order of the positions.
  void offer(uint64_t key, int64_t position) {
    if (bar_ && key >= *bar_) return;
    entries_.emplace_back(key, position);
    if (std::ssize(entries_) > 2 * count_) thin_out();
  }

  /// Hands each place and its position to `take`, and starts anew.
  void finish(const auto& take) {
    thin_out();
    std::ranges::sort(entries_);
    for (int64_t place = 0; place < count_; ++place) take(place, entries_[place].second);
    entries_.clear();
    bar_.reset();
  }

 private:
  void thin_out() {
    if (std::ssize(entries_) <= count_) return;
    std::ranges::nth_element(entries_, entries_.begin() + count_);
    bar_ = entries_[count_].first;
    entries_.resize(count_);
  }

  int64_t count_;
  std::vector<std::pair<uint64_t, int64_t>> entries_;
  std::optional<uint64_t> bar_;  ///< The key of one that has lost already.
};

std::vector<Tensor> run(const Node& node, std::span<const Tensor> inputs, const Bindings& sizes) {
  const Tensor& input = inputs[0];
  Tensor result(DType::Int64, evaluate(node.output()->shape(), sizes));
  const Lines from = Lines::of(input.shape(), axis_of(node));
  const Lines to = Lines::of(result.shape(), axis_of(node));
  const uint64_t reversal = wants_largest(node) ? ~uint64_t{0} : 0;
  const float* const floats = input.dtype() == DType::Float32 ? input.data<float>() : nullptr;
  Leaders leaders(to.length);
  for (int64_t line = 0; line < from.count; ++line) {
    for (int64_t k = 0, at = from.at(line, 0); k < from.length; ++k, at += from.stride) {
      const uint64_t key = floats != nullptr ? key_of(floats[at]) : key_of(input.dtype(), read_scalar(input, at));
      leaders.offer(key ^ reversal, k);
    }
    leaders.finish([&](int64_t place, int64_t k) { result.mutable_data<int64_t>()[to.at(line, place)] = k; });
  }
  return {result};
}

}  // namespace

const Primitive kTopK{
    .name = "top_k", .infer = infer, .assumption = assumption, .decompose = decompose, .evaluate = run};

Value* top_k(Graph& graph, Value* input, int64_t axis, const Expr& count, bool largest) {
  return graph.add_node(kTopK, {input}, {{"axis", axis}, {"count", count}, {"largest", int64_t{largest}}})->output();
}

}  // namespace eaves::ops
