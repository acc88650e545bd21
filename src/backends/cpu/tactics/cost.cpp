#include "backends/cpu/tactics/cost.h"

#include <algorithm>

#include "base/math.h"

namespace eaves::cpu {
namespace {

constexpr double kVectorsPerMicrosecond = 11e3;
/// Activations mostly come from the last cache. A network's weights together are too large for it.
constexpr double kCacheBytesPerMicrosecond = 50e3;
constexpr double kMemoryBytesPerMicrosecond = 25e3;

/// The speed against float32 at which a method multiplies, and the bytes of each operand.
std::pair<double, double> operands_of(Multiply multiply, int64_t tile, const Dots& dots) {
  if (multiply == Multiply::Bf16) return {dots.bfloats.speed, 2};
  if (multiply != Multiply::Int8) return {1, sizeof(float)};
  return tile > 1 ? std::pair(dots.shorts.speed, 2) : std::pair(dots.bytes.speed, 1);
}

}  // namespace

double optimal(const Expr& size, const Site& site) { return static_cast<double>(evaluate(size, site.optimal_sizes)); }

double arithmetic_us(double operations, const Kernels& kernels) {
  return operations / static_cast<double>(kernels.lanes) / kVectorsPerMicrosecond;
}

double moving_us(double bytes) { return bytes / kCacheBytesPerMicrosecond; }

double overhead_us(const Match& match, const Site& site, const Kernels& kernels) {
  const auto elements_of = [&](const Value* value) { return optimal(product(value->shape()), site); };
  const auto bytes_of = [&](const Value* value) { return elements_of(value) * (is_byte(value->dtype()) ? 1 : 4); };
  double moved = bytes_of(match.outputs[0]);
  for (const Value* input : match.inputs) moved += input->constant ? 0 : bytes_of(input);
  double computed = 0;
  for (const Node* node : match.nodes) computed += node->has(Trait::Reduction) ? 0 : elements_of(node->output());
  return kStepMicroseconds + moving_us(moved) + arithmetic_us(computed, kernels);
}

double product_us(double busy_us, double weight_bytes) {
  const double waiting_us = weight_bytes / kMemoryBytesPerMicrosecond;
  return std::max(busy_us, waiting_us) + std::min(busy_us, waiting_us) / 2;
}

double exchange_us(double floats) { return kStepMicroseconds + floats * sizeof(float) / kMemoryBytesPerMicrosecond; }

double window_us(const LayerGeometry& layer, const Site& site, const Kernels& kernels) {
  constexpr double kTapCost = 2;
  return arithmetic_us(kTapCost * optimal(layer.rows() * layer.in_channels * layer.taps(), site), kernels);
}

Method Method::of(const LayerGeometry& layer, int64_t tile, const Site& site, const Kernels& kernels,
                  Multiply multiply) {
  // What moving an element through a transform costs, in multiply-adds.
  constexpr double kTransformCost = 10;
  constexpr double kCopyCost = 3;
  const double tiles = optimal(layer.images * ceil_div(layer.y.out, tile) * ceil_div(layer.x.out, tile), site);
  const auto positions = static_cast<double>(tile == 1 ? layer.taps() : (tile + 2) * (tile + 2));
  const auto inputs = static_cast<double>(layer.in_channels);
  const auto columns = static_cast<double>(round_up(layer.out_channels / layer.groups, kernels.lanes));
  const auto [speed, bytes] = operands_of(multiply, tile, *kernels.dots);
  const double moved = inputs * bytes / sizeof(float);
  const double handling = tile > 1 ? kTransformCost * (moved + columns) : positions > 1 ? kCopyCost * moved : 0;
  const double weight_bytes = positions * inputs * columns * bytes;
  const double busy_us = arithmetic_us(tiles * positions * (inputs * columns / speed + handling), kernels);
  return {tile, multiply, weight_bytes, product_us(busy_us, weight_bytes)};
}

}  // namespace eaves::cpu
