#include "builder/trials/oracle.h"

#include <algorithm>
#include <numeric>

#include "base/elements.h"
#include "ops/compose.h"

namespace eaves::builder {
namespace {

bool is_cheap_to_inline(const Value& value) {
  const Node* node = value.producer;
  return node != nullptr && node->primitive->element != nullptr && !node->has(Trait::Reduction) &&
         !node->has(Trait::Contraction);
}

bool indexes_with_data(const Expr& element) {
  bool found = false;
  visit(element, [&](const Expr& part) {
    if (part.op() == Op::Require) found |= part.operand(0)->reads_data;
    if (part.op() == Op::Load)
      found |= std::ranges::any_of(part->operands, [](const Expr& at) { return at->reads_data; });
  });
  return found;
}

/// Positions from any thread.
class Requests {
 public:
  /// A source that notes what is asked of it, and answers zeros.
  ops::ElementSource recorder(const Dims& shape) {
    return {shape, [this](std::span<const int64_t> positions, std::span<Scalar> into) {
              std::ranges::fill(into, Scalar{});
              const std::scoped_lock lock(mutex_);
              positions_.insert(positions.begin(), positions.end());
            }};
  }

  void ask(const ops::ElementSource& source) const {
    const std::vector<int64_t> all(positions_.begin(), positions_.end());
    std::vector<Scalar> answers(all.size());
    source.read(all, answers);
  }

 private:
  std::mutex mutex_;
  std::unordered_set<int64_t> positions_;
};

}  // namespace

Scalar read_scalar(DType dtype, const void* data, int64_t index) {
  if (is_float(dtype)) return {.real = read_real(dtype, data, index)};
  return {.integer = read_integer(dtype, data, index)};
}

Tensor read_whole(const ops::ElementSource& source, DType dtype) {
  std::vector<int64_t> positions(element_count(source.shape));
  std::iota(positions.begin(), positions.end(), 0);
  std::vector<Scalar> elements(positions.size());
  source.read(positions, elements);
  Tensor tensor(dtype, source.shape);
  for (const int64_t position : positions) {
    if (is_float(dtype))
      write_real(dtype, tensor.mutable_data(), position, elements[position].real);
    else
      write_integer(dtype, tensor.mutable_data(), position, elements[position].integer);
  }
  return tensor;
}

Oracle::Oracle(const Graph& graph, const Leaves& leaves, Bindings sizes, ops::Rounding rounding)
    : sizes_(std::move(sizes)), rounding_(rounding) {
  for (const Graph::Output& output : graph.outputs()) source_of(*output.value, leaves);
}

const ops::ElementSource& Oracle::source_of(const Value& value, const Leaves& leaves) {
  if (const auto found = sources_.find(&value); found != sources_.end()) return found->second;
  if (value.producer == nullptr) return sources_[&value] = leaves(value);
  if (value.producer->primitive->element == nullptr) return sources_[&value] = from_whole_operands(value, leaves);
  const auto stage = std::make_shared<Stage>();
  stage->compute = from_expression(value, leaves);
  return sources_[&value] = {stage->compute.shape, std::bind_front(&Stage::read, stage)};
}

ops::ElementSource Oracle::from_expression(const Value& value, const Leaves& leaves) {
  const Dims shape = evaluate(value.shape(), sizes_);
  if (element_count(shape) == 0) return {shape, [](std::span<const int64_t>, std::span<Scalar>) {}};

  std::vector<const Value*> operands;
  const Index variables = index_variables("%i", value.shape());
  const Expr element = ops::compose(
      value, variables, [&](const Value& operand, const Index& index, const Expr& guard) -> std::optional<Expr> {
        if (&operand == &value || is_cheap_to_inline(operand)) return std::nullopt;
        const auto slot = std::ranges::find(operands, &operand) - operands.begin();
        if (slot == std::ssize(operands)) operands.push_back(&operand);
        return Expr::load(static_cast<int>(slot), operand.dtype(), index, guard);
      });
  std::vector<ops::ElementSource> sources;
  for (const Value* operand : operands) sources.push_back(source_of(*operand, leaves));

  // A layer would ask the one before it for a few elements at each turn of its loop. A dry run finds them all, so that
  // they are computed together, on all threads.
  const auto is_layer = [](const Value* operand) {
    return operand->producer != nullptr && operand->producer->has(Trait::Contraction);
  };
  const auto layer = std::ranges::find_if(operands, is_layer);
  const bool looks_ahead =
      value.producer->has(Trait::Reduction) && layer != operands.end() && !indexes_with_data(element);
  const auto slot = layer - operands.begin();

  return {shape, [=, sizes = sizes_, rounding = rounding_](std::span<const int64_t> positions, std::span<Scalar> into) {
            if (looks_ahead) {
              Requests requests;
              std::vector<ops::ElementSource> dry = sources;
              dry[slot] = requests.recorder(sources[slot].shape);
              ops::evaluate_at(element, variables, shape, positions, dry, sizes, rounding);
              requests.ask(sources[slot]);
            }
            std::ranges::copy(ops::evaluate_at(element, variables, shape, positions, sources, sizes, rounding),
                              into.begin());
          }};
}

ops::ElementSource Oracle::from_whole_operands(const Value& value, const Leaves& leaves) {
  const Node& node = *value.producer;
  std::vector<Tensor> operands;
  for (const Value* operand : node.inputs)
    operands.push_back(read_whole(source_of(*operand, leaves), operand->dtype()));
  const auto result = std::ranges::find(node.outputs, &value) - node.outputs.begin();
  return ops::element_source(ops::evaluate(node, operands, sizes_)[result]);
}

void Oracle::Stage::read(std::span<const int64_t> positions, std::span<Scalar> into) {
  std::unique_lock lock(mutex);
  std::vector<int64_t> missing;
  std::ranges::copy_if(positions, std::back_inserter(missing), [&](int64_t at) { return !known.contains(at); });
  if (!missing.empty()) {
    lock.unlock();
    std::ranges::sort(missing);
    missing.erase(std::unique(missing.begin(), missing.end()), missing.end());
    std::vector<Scalar> computed(missing.size());
    compute.read(missing, computed);
    lock.lock();
    for (size_t i = 0; i < missing.size(); ++i) known[missing[i]] = computed[i];
  }
  for (size_t i = 0; i < positions.size(); ++i) into[i] = known.at(positions[i]);
}

}  // namespace eaves::builder
