#include "api/route.h"

#include "api/runner.h"
#include "base/elements.h"

namespace eaves::api {
namespace {

Route with_sizes(Route route) {
  const Signature signature(route.store->network().graph);
  std::vector<Dims> shapes;
  for (const Tensor* tensor : signature.order(route.inputs)) shapes.push_back(tensor->shape());
  route.sizes = signature.bind(shapes);
  route.store->check(route.sizes);
  return route;
}

Route route_among(Variants& variants, const NamedTensors& inputs, int64_t nonce) {
  onnx::Request request = variants.request_for(inputs);
  Route route{.inputs = tensors_taken_by(request, inputs)};
  for (; (route.variant = variants.variant_for(request))->is_question; ++route.questions) {
    Runner runner(*route.variant->store);
    runner.draw_as(nonce);
    request.answers.push_back(integers_of(runner.run(route.inputs).begin()->second));
  }
  route.store = route.variant->store.get();
  return with_sizes(std::move(route));
}

}  // namespace

Route route_of(PlanStore& store, Variants* variants, const NamedTensors& inputs, int64_t nonce) {
  if (store.network().is_deferred()) return route_among(*variants, inputs, nonce);
  try {
    return with_sizes({.store = &store, .inputs = inputs});
  } catch (const UnequalAxes&) {
    if (variants == nullptr) throw;
  }
  return route_among(*variants, inputs, nonce);
}

}  // namespace eaves::api
