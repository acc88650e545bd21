#include "formats/tensorflow/lowering/regions.h"

#include "base/elements.h"
#include "base/fail.h"
#include "ops/control_flow.h"
#include "ops/data_sizes.h"
#include "ops/movement.h"

namespace eaves::tensorflow {
namespace {

/// One result of a conditional, as each branch gives it.
struct Alternatives {
  std::array<Graph*, 2> regions;
  std::array<Value*, 2> values;
};

/// A branch that has found nothing often gives a bare `[]`. It gets the other's rank, without rows.
void match_ranks(Alternatives& result) {
  for (const size_t side : {0, 1}) {
    const TensorType& other = result.values[1 - side]->type;
    if (result.values[side]->rank() < other.rank() && product(result.values[side]->shape()) == 0)
      result.values[side] = zeros(*result.regions[side], result.values[side]->dtype(),
                                  joined({{0}, room_for(*result.regions[1 - side], part(other.shape, 1))}));
  }
  const auto [yes, no] = result.values;
  if (yes->dtype() != no->dtype() || yes->rank() != no->rank())
    fail(ErrorKind::Unsupported, "a tensor differs between its branches, which depend on data: {} and {}",
         to_string(yes->type), to_string(no->type));
}

/// Adds the result to both branches' outputs. A region's memory is planned once, so along the axes that this returns
/// the result is padded, and further outputs give its true sizes.
Dims add_outputs(Alternatives result) {
  match_ranks(result);
  Shape room = room_for(*result.regions[0], result.values[0]->shape());
  const Shape other_room = room_for(*result.regions[1], result.values[1]->shape());
  Dims varying;
  for (size_t axis = 0; axis < room.size(); ++axis) {
    room[axis] = max(room[axis], other_room[axis]);
    if (result.values[0]->shape()[axis] != room[axis] || result.values[1]->shape()[axis] != room[axis])
      varying.push_back(static_cast<int64_t>(axis));
  }
  for (const size_t side : {0, 1}) {
    Graph& region = *result.regions[side];
    region.add_output({}, padded_to(region, result.values[side], room));
    for (const int64_t axis : varying) region.add_output({}, scalar_of(region, result.values[side]->shape()[axis]));
  }
  return varying;
}

}  // namespace

Value* truth_of(Site& site, Value* value) {
  Graph& graph = site.graph();
  if (site.tensor(value)->type == TensorType{DType::Bool, {}}) {
    // A conjunction is false if its known half is.
    const std::optional<Expr> known = is_settled(value) ? std::nullopt : known_element(*value, {});
    return known ? site.settled(scalar_of(graph, *known)) : value;
  }
  return site.settled(value->rank() == 0 ? converted(graph, value, DType::Bool)
                                         : scalar_of(graph, less(0, product(value->shape()))));
}

Value* as_tensor(const Site& site, Value* value) {
  const List* list = site.list_of(value);
  return list != nullptr ? stack(site.graph(), *list) : site.tensor(value);
}

Value* like(Site& site, const Value* original, Value* tensor) {
  const List* list = site.list_of(original);
  if (list == nullptr) return tensor;
  return site.stand_in(List{.size = tensor->shape()[0], .dtype = list->dtype, .grows = list->grows, .stacked = tensor});
}

Shape room_for(const Graph& region, Shape shape) {
  constexpr int64_t kMostRoom = 1 << 24;
  for (Expr& size : shape) {
    if (!ops::is_sized_within(region, {size})) continue;
    if (size->range.max > kMostRoom)
      fail(ErrorKind::Unsupported, "it gives a tensor whose size is found inside it, and has no known bound");
    size = size->range.max;
  }
  return shape;
}

Value* padded_to(Graph& graph, Value* tensor, const Shape& room) {
  if (tensor->shape() == room) return tensor;
  return ops::indexed(graph, room, [&](Reader& at, const Index& i) { return at.padded(tensor, i); });
}

Results lower_if(Site& site, const Sources& origin, Value* predicate, const Branch& if_true, const Branch& if_false) {
  if (predicate->constant) return integers_of(*predicate->constant).front() != 0 ? if_true(site) : if_false(site);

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

  Graph& graph = site.graph();
  for (Graph* each : {&then_graph, &else_graph, &graph}) each->set_origin(origin);
  std::vector<Dims> varying;
  for (size_t i = 0; i < thens.size(); ++i)
    varying.push_back(
        add_outputs({{&then_graph, &else_graph}, {as_tensor(then_site, thens[i]), as_tensor(else_site, elses[i])}}));
  then_graph.tidy();
  else_graph.tidy();
  const Node* node =
      ops::if_else(graph, predicate, then_site.arguments(), std::move(then_graph), std::move(else_graph));

  Results results;
  auto output = node->outputs.begin();
  for (size_t i = 0; i < thens.size(); ++i) {
    Value* result = *output++;
    for (const int64_t axis : varying[i])
      result = section(graph, result, axis, 0, ops::read_count(graph, *output++, result->shape()[axis]));
    results.push_back(like(site, thens[i], result));
  }
  return results;
}

}  // namespace eaves::tensorflow
