#include "base/elements.h"
#include "base/hash.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/permutation.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "support/graphs.h"

namespace eaves {
namespace {

/// Each layer takes a float32 [N, a, b, c] to another.
class Generator {
 public:
  Generator(uint64_t seed, int64_t scale) : seed_(seed), scale_(scale) { g_.seed = seed << 16; }

  Graph generate() && {
    static constexpr std::array kLayers = {&Generator::conv,       &Generator::conv,      &Generator::conv_transpose,
                                           &Generator::pool,       &Generator::matmul,    &Generator::activation,
                                           &Generator::activation, &Generator::affine,    &Generator::affine,
                                           &Generator::combine,    &Generator::concat,    &Generator::concat,
                                           &Generator::transpose,  &Generator::transpose, &Generator::reshape,
                                           &Generator::slice,      &Generator::pad,       &Generator::reduce,
                                           &Generator::softmax,    &Generator::resize,    &Generator::broadcast};
    pool_ = {g_.input({Expr::symbol("N"), channels(), between(2, 4 + 2 * scale_), between(2, 4 + 2 * scale_)})};
    for (int64_t count = between(3, 14); count > 0; --count) {
      Value* x = between(0, 3) == 0 ? any() : pool_.back();
      Value* y = (this->*kLayers.at(between(0, kLayers.size() - 1)))(x);
      if (element_count(sizes_of(y)) <= kMostElements * scale_ * scale_) pool_.push_back(y);
    }
    g_.output(pool_.back());
    if (flip()) g_.output(any());
    g_.tidy();
    return std::move(g_);
  }

 private:
  static constexpr int64_t kMostElements = 600;

  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(hash_combine(seed_, draws_++) % (high - low + 1));
  }
  bool flip() { return between(0, 1) == 0; }
  /// At a larger scale, half are whole vectors.
  int64_t channels() { return scale_ > 1 && flip() ? 8 * between(1, scale_) : between(1, 8 * scale_); }
  Value* any() { return pool_[between(0, std::ssize(pool_) - 1)]; }
  static Dims sizes_of(const Value* x) { return evaluate(x->shape(), {{"N", 1}}); }

  /// Another value whose shape is that of `x` on all axes but `free`, or else `x`.
  Value* partner(Value* x, int64_t free) {
    for (size_t tries = 0; tries < 2 * pool_.size(); ++tries) {
      Value* other = any();
      Shape shape = other->shape();
      if (free >= 0) shape[free] = x->shape()[free];
      if (other != x && shape == x->shape()) return other;
    }
    return flip() ? x : activation(x);
  }

  ops::Window window_over(const Value* x) {
    if (between(0, 2) == 0) return square(1);
    ops::Window window{.dilations = {1, 1}};
    for (const int axis : {2, 3}) {
      const int64_t size = window.size.emplace_back(between(1, std::min<int64_t>(sizes_of(x)[axis], 3)));
      window.strides.push_back(between(1, 2));
      window.pads_before.emplace_back(between(0, size - 1));
      window.pads_after.emplace_back(between(0, size - 1));
    }
    return window;
  }

  Value* conv(Value* x) {
    const int64_t groups = between(0, 2) == 0 ? sizes_of(x)[1] : 1;
    const int64_t count = groups == 1 ? channels() : groups * between(1, 2);
    return g_.conv(x, count, window_over(x), groups);
  }

  Value* conv_transpose(Value* x) {
    const ops::Window window{{between(2, 4), between(1, 3)},
                             {between(1, 3), between(1, 2)},
                             {1, 1},
                             {between(0, 1), 0},
                             {0, between(-1, 0)}};
    Value* weights = g_.weights({sizes_of(x)[1], between(1, 3), window.size[0], window.size[1]}, 0.5);
    return ops::conv_transpose(g_, x, weights, nullptr, window, 1);
  }

  Value* pool(Value* x) {
    const ops::Window window = window_over(x);
    return ops::pool(g_, x, window, {flip() ? ops::Pooling::Kind::Max : ops::Pooling::Kind::Average});
  }

  Value* matmul(Value* x) {
    if (flip()) return ops::matmul(g_, x, g_.weights({sizes_of(x)[3], between(1, 6 * scale_)}, 0.7));
    return ops::matmul(g_, squash(x), ops::transpose(g_, squash(partner(x, 2)), {0, 1, 3, 2}));
  }

  Value* squash(Value* x) {
    return ops::map(g_, [](const Expr& a) { return unary(Op::Tanh, a); }, x);
  }
  Value* activation(Value* x) { return flip() ? g_.relu(x) : squash(x); }

  Value* affine(Value* x) {
    const int64_t axis = flip() ? 1 : between(0, 3);
    Dims shape(4 - axis, 1);
    shape[0] = sizes_of(x)[axis];
    return flip() ? g_.add(x, g_.weights(shape)) : g_.multiply(g_.weights(shape, 2), x);
  }

  Value* combine(Value* x) {
    Value* other = flip() ? partner(x, -1) : reduce(x);
    return flip() ? g_.add(x, other) : g_.multiply(squash(other), x);
  }

  Value* concat(Value* x) {
    const int64_t axis = flip() ? 1 : between(1, 3);
    std::vector parts{partner(x, axis), x};
    if (flip()) parts.push_back(partner(x, axis));
    return ops::concat(g_, parts, axis);
  }

  Value* transpose(Value* x) {
    Dims order = ops::identity_permutation(4);
    for (int64_t turns = between(0, 5); turns > 0; --turns) std::next_permutation(order.begin() + 1, order.end());
    return ops::transpose(g_, x, order);
  }

  Value* reshape(Value* x) {
    Shape shape = x->shape();
    const int64_t from = between(1, 3);
    const int64_t to = between(1, 3);
    const Expr moved = sizes_of(x)[from] % 2 == 0 && flip() ? Expr(2) : shape[from];
    shape[from] = floor_div(shape[from], moved);
    shape[to] = shape[to] * moved;
    return ops::reshape(g_, x, shape);
  }

  Value* slice(Value* x) {
    const int64_t axis = between(1, 3);
    const int64_t last = sizes_of(x)[axis] - 1;
    Shape starts(4), sizes = x->shape();
    Dims steps(4, 1);
    const int64_t start = between(0, last);
    starts[axis] = start;
    steps[axis] = between(0, 3) == 0 ? -1 : between(1, 2);
    sizes[axis] = steps[axis] < 0 ? start + 1 : (last - start) / steps[axis] + 1;
    return ops::slice(g_, x, starts, steps, sizes);
  }

  Value* pad(Value* x) {
    const Shape before{0, between(0, 5) / 5, between(0, 2), between(0, 1)};
    const Shape after{0, 0, between(0, 1), between(0, 2)};
    if (between(0, 3) == 0) return ops::pad(g_, x, before, after, static_cast<ops::PadMode>(between(1, 3)), nullptr);
    return ops::pad(g_, x, before, after, ops::PadMode::Constant, g_.weights({}, between(0, 3) == 0 ? 1 : 0));
  }

  Value* reduce(Value* x) {
    const Dims axes = flip() ? Dims{2, 3} : Dims{between(1, 3)};
    return ops::reduce(g_, x, flip() ? ops::Reduction::Mean : ops::Reduction::Max, axes);
  }

  Value* softmax(Value* x) { return ops::softmax(g_, x, between(1, 3)); }

  Value* resize(Value* x) {
    const Expr at = Expr::argument(0, DType::Int64);
    ops::Resizing resizing{
        .filter = ops::Resizing::Filter::Linear, .shape = x->shape(), .coordinates = {at, at, at, at}};
    const int64_t axis = between(1, 3);
    resizing.shape[axis] = resizing.shape[axis] * 2;
    resizing.coordinates[axis] = flip() ? floor_div(at, 2) : cast(DType::Float32, at) * 0.5;
    return ops::resize(g_, x, resizing);
  }

  Value* broadcast(Value* x) { return ops::broadcast(g_, reduce(x), x->shape()); }

  Sketch g_;
  std::vector<Value*> pool_;
  uint64_t seed_;
  int64_t scale_;
  uint64_t draws_ = 0;
};

}  // namespace

Graph random_graph(uint64_t seed, int64_t scale) { return Generator(seed, scale).generate(); }

}  // namespace eaves
