#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"

namespace eaves::onnx {
namespace {

/// The weighted negative log-likelihood of each "target", reduced as "reduction" says.
Value* loss_of(const Call& call, Value* log_probabilities) {
  Graph& graph = call.graph();
  const Shape shape = without(log_probabilities->shape(), {1});
  call.indices("target");
  Value* targets = converted(graph, call.shaped("target", shape), DType::Int64);
  Value* class_weights = call.shaped("weight", {log_probabilities->shape()[1]});
  const DType working = working_type(log_probabilities->dtype());
  const auto counts = [&](const Expr& target) {
    return call.has("ignore_index") ? !equal(target, call.integer("ignore_index")) : Expr::boolean(true);
  };
  Value* weights = ops::indexed(graph, shape, [&](Reader& at, const Index& i) {
    const Expr target = at(targets, i);
    return cast(working, class_weights != nullptr ? at(class_weights, {target}, counts(target)) : counts(target));
  });
  Value* losses = ops::indexed(graph, shape, [&](Reader& at, const Index& i) {
    const Expr target = at(targets, i);
    return -widened(at(log_probabilities, joined({{i[0], target}, part(i, 1)}), counts(target))) * at(weights, i);
  });

  const auto total = [&](Value* terms) {
    return reshaped(graph, ops::reduce(graph, terms, ops::Reduction::Sum, axis_range(0, terms->rank())), {});
  };
  const std::string_view reduction = call.choice("reduction", {"mean", "sum", "none"});
  if (reduction != "none") losses = total(losses);
  if (reduction == "mean") losses = ops::map(graph, std::divides(), losses, total(weights));
  return converted(graph, losses, log_probabilities->dtype());
}

Results lower_negative_log_likelihood(const Call& call) { return {loss_of(call, call.floats("input", 2))}; }

Results lower_softmax_cross_entropy(const Call& call) {
  Value* log_probabilities = ops::softmax(call.graph(), call.floats("scores", 2), 1, /*logarithm=*/true);
  return {loss_of(call, log_probabilities), log_probabilities};
}

}  // namespace

std::vector<Operator> loss_operators() {
  return {
      {"NegativeLogLikelihoodLoss", 12, "input target weight?", "ignore_index reduction=mean",
       lower_negative_log_likelihood},
      {"SoftmaxCrossEntropyLoss", 12, "scores target weight?", "ignore_index reduction=mean",
       lower_softmax_cross_entropy},
  };
}

}  // namespace eaves::onnx
