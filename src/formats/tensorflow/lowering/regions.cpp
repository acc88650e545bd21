#include "formats/tensorflow/lowering/regions.h"

#include "base/elements.h"
#include "base/fail.h"
#include "ops/control_flow.h"
#include "ops/data_sizes.h"

namespace eaves::tensorflow {
namespace {

/// Enough for a batch, or for a recurrence over a short sequence.
constexpr int kMostUnrolled = 256;

bool holds(const Value* known) { return integers_of(*known->constant).front() != 0; }

/// A region's memory is planned once, so its results must have one shape. What may differ is checked in the run.
Value* with_type(Graph& graph, Value* value, const TensorType& type, std::string_view between) {
  if (value->dtype() == type.dtype && may_equal(value->shape(), type.shape)) return reshaped(graph, value, type.shape);
  fail(ErrorKind::Unsupported, "a tensor differs between its {}, which depend on data: {} and {}", between,
       to_string(type), to_string(value->type));
}

Value* as_tensor(const Site& site, Value* value) {
  const List* list = site.list_of(value);
  return list != nullptr ? stack(site.graph(), *list) : site.tensor(value);
}

/// Undoes as_tensor().
Value* like(Site& site, const Value* original, Value* tensor) {
  const List* list = site.list_of(original);
  if (list == nullptr) return tensor;
  return site.stand_in(List{.size = list->size, .dtype = list->dtype, .grows = list->grows, .stacked = tensor});
}

void refuse_sizes_from(const Graph& region, const Shape& shape) {
  for (const Node* node : region.nodes())
    if (node->is(ops::kReadSize) && mentions(product(shape), ops::DataSize::of(*node).symbol->name))
      fail(ErrorKind::Unsupported, "it collects tensors whose size {} finds in each iteration", describe(*node));
}

/// Finds which variables change by lowering the body as if none did, and again until no more turn up. So weights stay
/// constants, and a list learns the shape of its elements from the first that is written.
class LoopRegion {
 public:
  LoopRegion(Site& site, const Sources& origin, Results state)
      : site_(site), origin_(origin), state_(std::move(state)) {}

  Results lower(Value* starts, const Step& condition, const Step& body) {
    for (;;) {
      Graph region;
      Site inner(region, site_);
      const Results before = enter(inner);
      const Results after = body(inner, before);
      require(after.size() == before.size(), "its body takes {} values, but gives {}", before.size(), after.size());
      if (carry_changes(region, before, after)) continue;

      region.add_output({}, truth_of(inner, condition(inner, after).at(0)));
      region.set_origin(origin_);
      for (const auto& [i, first] : carried_)
        region.add_output({}, with_type(region, as_tensor(inner, after[i]), first->type, "iterations"));
      region.tidy();
      return leave(starts, inner.arguments(), std::move(region));
    }
  }

 private:
  Results enter(Site& inner) const {
    Results state(state_.size());
    inner.graph().add_input({}, {DType::Int64, {}});
    for (const auto& [i, first] : carried_) state[i] = like(inner, state_[i], inner.graph().add_input({}, first->type));
    for (size_t i = 0; i < state.size(); ++i)
      if (!carried_.contains(i)) state[i] = inner.capture(state_[i]);
    return state;
  }

  bool carry_changes(const Graph& region, const Results& before, const Results& after) {
    const size_t known = carried_.size();
    site_.graph().set_origin(origin_);
    for (size_t i = 0; i < before.size(); ++i) {
      if (after[i] == before[i] || carried_.contains(i)) continue;
      const List* written = site_.list_of(after[i]);
      if (const List* list = site_.list_of(state_[i]); list != nullptr && written != nullptr) {
        List shaped = *list;
        shaped.element = element_shape(*written);
        refuse_sizes_from(region, shaped.element.value_or(Shape()));
        state_[i] = site_.stand_in(std::move(shaped));
      }
      carried_[i] = as_tensor(site_, state_[i]);
    }
    return carried_.size() > known;
  }

  Results leave(Value* starts, const Results& arguments, Graph region) {
    require(!carried_.empty(), "its body changes nothing, so it would never end");
    Graph& graph = site_.graph();
    graph.set_origin(origin_);
    Results firsts;
    for (const auto& [i, first] : carried_) firsts.push_back(first);
    const Node* loop = ops::loop(graph, scalar_of(graph, INT64_MAX), starts, firsts, arguments, std::move(region));
    auto last = loop->outputs.begin();
    for (const auto& [i, first] : carried_) state_[i] = like(site_, state_[i], *last++);
    return state_;
  }

  Site& site_;
  const Sources& origin_;
  Results state_;
  std::map<size_t, Value*> carried_;  ///< The first value of each variable that changes.
};

}  // namespace

Value* truth_of(Site& site, Value* value) {
  if (site.tensor(value)->type == TensorType{DType::Bool, {}}) return value;
  Graph& graph = site.graph();
  return site.settled(value->rank() == 0 ? converted(graph, value, DType::Bool)
                                         : scalar_of(graph, less(0, product(value->shape()))));
}

Results lower_if(Site& site, const Sources& origin, Value* predicate, const Branch& if_true, const Branch& if_false) {
  if (predicate->constant) return holds(predicate) ? if_true(site) : if_false(site);

  // Both branches take all that either reads.
  Graph then_graph;
  Graph else_graph;
  Site then_site(then_graph, site);
  Site else_site(else_graph, site);
  const Results thens = if_true(then_site);
  for (Value* argument : then_site.arguments()) else_site.capture(argument);
  const Results elses = if_false(else_site);
  for (Value* argument : else_site.arguments()) then_site.capture(argument);
  require(thens.size() == elses.size(), "its branches give {} and {} values", thens.size(), elses.size());

  for (Graph* graph : {&then_graph, &else_graph, &site.graph()}) graph->set_origin(origin);
  for (size_t i = 0; i < thens.size(); ++i) {
    Value* first = as_tensor(then_site, thens[i]);
    then_graph.add_output({}, first);
    else_graph.add_output({}, with_type(else_graph, as_tensor(else_site, elses[i]), first->type, "branches"));
  }
  then_graph.tidy();
  else_graph.tidy();
  Results results =
      ops::if_else(site.graph(), predicate, then_site.arguments(), std::move(then_graph), std::move(else_graph))
          ->outputs;
  for (size_t i = 0; i < results.size(); ++i) results[i] = like(site, thens[i], results[i]);
  return results;
}

Results lower_while(Site& site, const Sources& origin, Results state, const Step& condition, const Step& body,
                    const std::function<bool()>& may_unroll) {
  for (int iteration = 0;; ++iteration) {
    const Results verdict = condition(site, state);
    require(verdict.size() == 1, "its condition gives {} values", verdict.size());
    Value* goes_on = truth_of(site, verdict.front());
    if (goes_on->constant && !holds(goes_on)) return state;
    if (!goes_on->constant || iteration == kMostUnrolled || !may_unroll())
      return LoopRegion(site, origin, std::move(state)).lower(goes_on, condition, body);
    state = body(site, state);
  }
}

}  // namespace eaves::tensorflow
