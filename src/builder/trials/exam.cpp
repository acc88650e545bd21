// An element passes if it is close to the exact answer. If it is not, the answer is computed again from inputs shaken
// by a rounding error. Where that moves it (near a step, a tie, a pole or an overflow), the kernel is not to blame.
#include "builder/trials/exam.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "base/elements.h"
#include "base/fail.h"
#include "base/half.h"
#include "base/hash.h"
#include "builder/conditions.h"
#include "builder/draft/strides.h"
#include "builder/subgraph.h"
#include "ops/elementwise.h"
#include "ops/quantization.h"

namespace eaves::builder {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int64_t kSamples = 128;
constexpr int kShakes = 8;
/// An element whose answer moves by this many tolerances when shaken says nothing about a kernel.
constexpr double kHopelessSpread = 16;
/// One code in this many may be the neighbour of the right one. Wrong rounding would miss every second.
constexpr size_t kFewestPerMiss = 8;
/// Float16 rounds anything smaller to 0.
constexpr double kSmallestHalf = 0x1p-24;

double precision_of(DType dtype) {
  switch (dtype) {
    case DType::BFloat16: return 2e-2;
    case DType::Float16: return 3e-3;
    case DType::Float32: return 1e-4;
    default: return 1e-10;
  }
}

double precision_of(Multiply multiply) {
  if (multiply == Multiply::Exact || multiply == Multiply::Int8) return 0;
  // TF32 has the digits of FP16, and tensor cores keep only some 14 bits of their sums of FP8.
  return precision_of(multiply == Multiply::Bf16 || multiply == Multiply::Fp8 ? DType::BFloat16 : DType::Float16);
}

/// Whether the graph rounds floats to 8 bits, so that the least error may now and then grow to a whole step.
bool quantizes(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node* node) {
    if (!node->is(ops::kElementwise)) return false;
    const Expr& function = ops::function_of(*node);
    return function.op() == Op::Cast && ops::is_code(function.dtype()) && is_float(function.operand(0).dtype());
  });
}

bool are_neighbours(DType codes, Scalar a, Scalar b) {
  if (!is_float(codes)) return std::abs(a.integer - b.integer) == 1;
  const double middle = round_to(codes, (a.real + b.real) / 2);
  return middle == round_to(codes, a.real) || middle == round_to(codes, b.real);
}

double precision_of(const Option& option) {
  double precision = 0;
  for (const Node* node : option.match.nodes) {
    if (node->has(Trait::Contraction)) precision = std::max(precision, precision_of(option.site->multiply.at(node)));
    for (const Value* result : node->outputs)
      precision = std::max(precision, precision_of(option.site->view(result).dtype));
  }
  return precision;
}

/// The match alone, in primitives that have expressions or else loops. A decomposition may be far slower than a loop.
Graph expanded(const Match& match) {
  Graph graph = isolate(match);
  const auto is_compound = [](const Node* node) {
    return node->primitive->element == nullptr && node->primitive->evaluate == nullptr;
  };
  while (std::ranges::any_of(graph.nodes(), is_compound)) {
    for (const Node* node : graph.nodes())
      if (is_compound(node)) decompose(graph, *node);
    graph.tidy();
  }
  return graph;
}

/// The shortest axis that the graph indexes with data, if it indexes any.
std::optional<int64_t> shortest_indexed_axis(const Graph& graph, const Bindings& sizes) {
  std::optional<int64_t> shortest;
  for (const Node* node : graph.nodes()) {
    if (node->primitive->element == nullptr || node->has(Trait::Contraction) || is_empty(*node->output())) continue;
    visit(element_of(*node, index_variables("%i", node->output()->shape())), [&](const Expr& part) {
      for (size_t axis = 0; part.op() == Op::Load && axis + 1 < part->operands.size(); ++axis)
        if (part.operand(axis + 1)->reads_data)
          shortest = std::min(shortest.value_or(kMaxSize), evaluate(node->inputs[part->slot]->shape()[axis], sizes));
    });
  }
  return shortest;
}

/// Whether the graph fails a run for some values of its inputs.
bool checks_its_data(const Graph& graph) {
  bool checks = false;
  for (const Node* node : graph.nodes()) {
    if (node->primitive->element == nullptr || node->has(Trait::Contraction) || is_empty(*node->output())) continue;
    visit(element_of(*node, index_variables("%i", node->output()->shape())),
          [&](const Expr& part) { checks |= part.op() == Op::Require && part.operand(0)->reads_data; });
  }
  return checks;
}

/// The first and last element, corners, elements on and next to each face, and others anywhere.
std::vector<int64_t> choose_positions(const Dims& shape, Coverage coverage) {
  const int64_t count = element_count(shape);
  if (coverage == Coverage::Whole || count <= kSamples) {
    std::vector<int64_t> all(count);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }

  std::mt19937_64 random(count);
  const auto below = [&](int64_t size) { return static_cast<int64_t>(random() % size); };
  std::vector<int64_t> positions = {0, count - 1};
  const auto add = [&](const auto& coordinate) {
    int64_t position = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      position = position * shape[axis] + std::clamp<int64_t>(coordinate(axis), 0, shape[axis] - 1);
    positions.push_back(position);
  };
  for (int corner = 0; corner < kSamples / 4; ++corner) add([&](size_t axis) { return below(2) * shape[axis]; });
  for (size_t face = 0; face < shape.size(); ++face)
    for (const int64_t edge : Dims{0, 0, 1, shape[face] - 2, shape[face] - 1, shape[face] - 1})
      add([&](size_t axis) { return axis == face ? edge : below(shape[axis]); });
  while (std::ssize(positions) < kSamples) positions.push_back(below(count));
  return positions;
}

/// Masks and overflows are left out, or they would excuse any error in the rest.
double root_mean_square(std::span<const Scalar> elements) {
  double sum = 0;
  double count = 0;
  for (const Scalar& element : elements) {
    if (!(std::abs(element.real) <= kLargestHalf)) continue;
    sum += element.real * element.real;
    ++count;
  }
  return count > 0 ? std::sqrt(sum / count) : 0;
}

std::string describe_position(int64_t position, const Dims& shape) {
  Dims index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) index[axis] = position % shape[axis];
  return to_string(index);
}

}  // namespace

Exam::Exam(const Option& option, Bindings sizes, Coverage coverage)
    : option_(option),
      sizes_(std::move(sizes)),
      coverage_(coverage),
      graph_(expanded(option.match)),
      precision_(precision_of(option)) {
  const std::optional<int64_t> indexed = shortest_indexed_axis(graph_, sizes_);
  may_fault_ = indexed.has_value() || checks_its_data(graph_) || !sizes_fit(option.match, sizes_);
  const int64_t integers = std::clamp<int64_t>(indexed.value_or(kMaxSize), 1, 100);

  // Tamer inputs for matches that take roots or logarithms, and then for those that compute their indices.
  if (solve({true, integers, !may_fault_}) && is_informative()) return;
  if (solve({false, std::min<int64_t>(integers, 2)}) || solve({false, 1})) return;
  answers_.assign(graph_.outputs().size(), {});
}

/// Returns false if these inputs lead to an index out of range.
bool Exam::solve(const Domain& domain) {
  inputs_.clear();
  for (const Value* input : variable_inputs(option_.match))
    inputs_.emplace_back(option_.site->view(input), sizes_, domain, inputs_.size() + 1);

  answers_.clear();
  try {
    std::vector<ops::ElementSource> results;
    if (coverage_ == Coverage::Whole) {
      std::vector<Tensor> operands;
      for (const Value* input : graph_.inputs()) operands.push_back(read_whole(leaf(*input), input->dtype()));
      for (const Tensor& result : ops::evaluate(graph_, operands, sizes_))
        results.push_back(ops::element_source(result));
    } else {
      const Oracle oracle(graph_, std::bind_front(&Exam::leaf, this), sizes_, ops::Rounding::Double);
      for (const Graph::Output& output : graph_.outputs()) results.push_back(oracle.elements_of(*output.value));
    }
    for (const ops::ElementSource& result : results) {
      Answer answer{.positions = choose_positions(result.shape, coverage_)};
      answer.expected.resize(answer.positions.size());
      result.read(answer.positions, answer.expected);
      if (is_float(stored_type(answers_.size()))) answer.typical = root_mean_square(answer.expected);
      answers_.push_back(std::move(answer));
    }
  } catch (const Error& error) {
    if (!may_fault_ || error.kind() != ErrorKind::BadInput) throw;
    return false;
  }
  return true;
}

bool Exam::is_informative() const {
  for (size_t output = 0; output < answers_.size(); ++output) {
    if (!is_float(stored_type(output))) continue;
    const auto is_lost = [&](Scalar element) { return !std::isfinite(round_to(stored_type(output), element.real)); };
    if (std::ranges::any_of(answers_[output].expected, is_lost)) return false;
  }
  return true;
}

ops::ElementSource Exam::leaf(const Value& value) const {
  if (value.constant) return ops::element_source(*value.constant);
  return inputs_[std::ranges::find(graph_.inputs(), &value) - graph_.inputs().begin()].elements();
}

/// Trials come in pairs that move each element in opposite directions.
ops::ElementSource Exam::shaken(const Value& value, int trial) const {
  ops::ElementSource exact = leaf(value);
  const bool is_weight =
      std::ranges::any_of(value.users, [](const Node* user) { return user->has(Trait::Contraction); });
  // Factors of FP8 are exact, but shaking them stands in for the rounding of their sums.
  if (!is_float(value.dtype()) ||
      (!is_weight && (ops::is_code(value.dtype()) || (value.constant && !quantizes(graph_)))))
    return exact;

  const auto input = std::ranges::find(graph_.inputs(), &value) - graph_.inputs().begin();
  const uint64_t seed = hash_combine(trial / 2, input);
  const double relative = precision_ / 4;
  const double absolute = precision_ >= precision_of(DType::Float16) ? kSmallestHalf : 0;
  return {exact.shape, [=](std::span<const int64_t> positions, std::span<Scalar> into) {
            exact.read(positions, into);
            for (size_t i = 0; i < positions.size(); ++i) {
              const double direction = (hash_combine(seed, positions[i]) + trial) % 2 == 0 ? 1 : -1;
              into[i].real += direction * (relative * std::abs(into[i].real) + absolute);
            }
          }};
}

const std::vector<Oracle>& Exam::second_opinions() {
  if (!second_opinions_.empty()) return second_opinions_;
  for (const ops::Rounding rounding : {ops::Rounding::Double, ops::Rounding::Declared})
    second_opinions_.emplace_back(graph_, std::bind_front(&Exam::leaf, this), sizes_, rounding);
  for (int trial = 0; trial < kShakes; ++trial)
    second_opinions_.emplace_back(
        graph_, [&](const Value& value) { return shaken(value, trial); }, sizes_, ops::Rounding::Double);
  return second_opinions_;
}

double Exam::tolerance(size_t output, double expected) const {
  const double underflow = stored_type(output) == DType::Float16 ? kSmallestHalf : std::numeric_limits<float>::min();
  return precision_ * (std::abs(expected) + answers_[output].typical) + underflow;
}

double Exam::error_in_tolerances(size_t output, Scalar expected, Scalar actual) const {
  const DType dtype = stored_type(output);
  if (!is_float(dtype)) return expected.integer == actual.integer ? 0 : kInfinity;
  if (round_to(dtype, expected.real) == actual.real || (std::isnan(expected.real) && std::isnan(actual.real))) return 0;
  const double error = std::abs(actual.real - expected.real) / tolerance(output, expected.real);
  return std::isnan(error) ? kInfinity : error;
}

bool Exam::is_excused(size_t output, std::span<const Scalar> opinions, Scalar actual) const {
  double spread = 0;
  double nearest = kInfinity;
  for (Scalar opinion : opinions) {
    nearest = std::min(nearest, error_in_tolerances(output, opinion, actual));
    if (is_float(stored_type(output))) opinion.real = round_to(stored_type(output), opinion.real);
    spread = std::max(spread, error_in_tolerances(output, opinions[0], opinion));
  }
  return spread > kHopelessSpread || nearest <= 1 + spread;
}

std::optional<std::string> Exam::judge(size_t output, std::span<const Scalar> actual) {
  const Answer& answer = answers_[output];
  std::vector<std::pair<double, size_t>> suspects;
  for (size_t i = 0; i < actual.size(); ++i)
    if (const double error = error_in_tolerances(output, answer.expected[i], actual[i]); error > 1)
      suspects.emplace_back(-error, i);
  std::ranges::sort(suspects);

  const Value& value = *graph_.outputs()[output].value;
  const bool may_be_off_by_one =
      ops::is_code(value.dtype()) && quantizes(graph_) && suspects.size() <= 1 + actual.size() / kFewestPerMiss;
  for (const auto& [error, i] : suspects) {
    if (may_be_off_by_one && are_neighbours(value.dtype(), answer.expected[i], actual[i])) continue;
    std::vector<Scalar> opinions;
    for (const Oracle& oracle : second_opinions())
      oracle.elements_of(value).read({&answer.positions[i], 1}, {&opinions.emplace_back(), 1});
    if (is_excused(output, opinions, actual[i])) continue;

    const auto show = [&](Scalar s) {
      return is_float(value.dtype()) ? text("{:.7g}", s.real) : text("{}", s.integer);
    };
    const Dims shape = evaluate(value.shape(), sizes_);
    return text("element {} of output {}, of shape {}, is {} instead of {}; {} of {} checked elements differ",
                describe_position(answer.positions[i], shape), output, to_string(shape), show(actual[i]),
                show(answer.expected[i]), suspects.size(), actual.size());
  }
  return std::nullopt;
}

}  // namespace eaves::builder
