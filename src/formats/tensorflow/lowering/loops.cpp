#include "formats/tensorflow/lowering/loops.h"

#include <set>

#include "base/elements.h"
#include "base/fail.h"
#include "formats/common/counted_loops.h"
#include "formats/tensorflow/lowering/regions.h"
#include "ops/control_flow.h"
#include "ops/data_sizes.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/selection.h"

namespace eaves::tensorflow {
namespace {

/// Enough for a recurrence over a short sequence.
constexpr int kMostUnrolled = 256;
/// Beyond this many independent iterations, their copies take long to lower and to merge again.
constexpr int kMostUnrolledMaps = 8;

/// A region's memory is planned once, so a variable must keep its shape. What may differ is checked in the run.
Value* with_type(Graph& graph, Value* value, const TensorType& type) {
  if (value->dtype() == type.dtype && may_equal(value->shape(), type.shape)) return reshaped(graph, value, type.shape);
  fail(ErrorKind::Unsupported,
       "a tensor differs between its iterations, which depend on data: {} and {}; a loop may only append to one that "
       "it does not read",
       to_string(type), to_string(value->type));
}

/// Whether a list holds nothing but elements written from position 0 on.
bool is_open_ended(const List* list) {
  return list != nullptr && list->stacked == nullptr && list->joined == nullptr && !list->filling &&
         (list->written.empty() || list->written.rbegin()->first + 1 == std::ssize(list->written));
}

bool extends(const Value* after, const Value* before) {
  const Node* node = after->producer;
  return node != nullptr && node->is(ops::kConcat) && node->inputs[0] == before;
}

/// Stacked pieces, one after the other. With `lengths`, only so many rows of each.
Value* run_together(Graph& graph, Value* pieces, Value* lengths) {
  const Shape places = part(pieces->shape(), 0, 2);
  const Expr all = product(places);
  Value* rows = reshaped(graph, pieces, joined({{all}, part(pieces->shape(), 2)}));
  if (lengths == nullptr) return rows;
  Value* exist =
      ops::indexed(graph, places, [&](Reader& at, const Index& i) { return less(i[1], at(lengths, {i[0]})); });
  const ops::Selection found = ops::true_positions(graph, reshaped(graph, exist, {all}));
  return ops::gather(graph, rows, section(graph, found.rows, 0, 0, ops::read_count(graph, found.count, all)), 0);
}

/// Lowers the body on hopeful terms, and again on worse ones until they hold: that no variable changes, so that weights
/// stay constants, and that each list is only filled, an element to an iteration, so that the Loop can stack it.
class LoopRegion {
 public:
  LoopRegion(Site& site, const Sources& origin, Results state, Value* starts, const Step& condition, const Step& body)
      : site_(site), origin_(origin), state_(std::move(state)), starts_(starts) {
    for (size_t i = 0; i < state_.size(); ++i)
      if (is_open_ended(site.list_of(state_[i]))) filled_.insert(i);
    while (!try_lowering(condition, body)) continue;
  }

  /// Whether it only counts and stacks, and has no layers.
  bool is_map() const {
    const auto is_layer = [](const Node* node) { return node->has(Trait::Contraction) || !node->regions.empty(); };
    return trips_ && only_counts_ && std::ranges::none_of(region_.nodes(), is_layer);
  }

  /// Adds the Loop, and returns the state after it.
  Results finish() && {
    require(!carried_.empty() || !filled_.empty(), "its body changes nothing, so it would never end");
    Graph& graph = site_.graph();
    graph.set_origin(origin_);
    Value* most = scalar_of(graph, trips_.value_or(INT64_MAX));
    Value* starts = trips_ ? scalar_of(graph, Expr::boolean(true)) : starts_;
    const auto add_loop = [&](Graph body, const Expr& height) {
      body.tidy();
      return ops::loop(graph, most, starts, firsts(), arguments_, std::move(body), height)->outputs;
    };
    // Stacks need their height beforehand. If only a run can tell it, the loop runs twice.
    const Expr height =
        counts_trips_ ? ops::read_count(graph, add_loop(std::move(counting_body_), 0).back()) : trips_.value_or(0);

    const Results results = add_loop(std::move(region_), height);
    auto next = results.begin();
    for (const auto& [i, first] : carried_) state_[i] = like(site_, state_[i], *next++);
    if (counts_trips_) ++next;
    for (const size_t i : filled_) {
      Value* rows = *next++;
      Value* lengths = ragged_.contains(i) ? *next++ : nullptr;
      if (const List* list = site_.list_of(state_[i]))
        state_[i] = site_.stand_in(lengths != nullptr ? with_pieces(*list, rows, lengths) : with_rows(*list, rows));
      else
        state_[i] = ops::concat(graph, {state_[i], run_together(graph, rows, lengths)}, 0);
    }
    return state_;
  }

 private:
  /// False if it had to change the terms.
  bool try_lowering(const Step& condition, const Step& body) {
    region_ = Graph();
    Site inner(region_, site_);
    try {
      const Results before = enter(inner);
      const Results after = body(inner, before);
      require(after.size() == before.size(), "its body takes {} values, but gives {}", before.size(), after.size());
      if (notice_changes(before, after)) return false;
      region_.add_output({}, truth_of(inner, condition(inner, after).at(0)));
      region_.set_origin(origin_);
      for (const auto& [i, first] : carried_)
        region_.add_output({}, with_type(region_, as_tensor(inner, after[i]), first->type));
    } catch (const ListIsRead& read) {
      if (std::erase_if(filled_, [&](const size_t& i) { return &i == read.variable; }) == 0) throw;
      return false;
    }
    if (counts_trips_)
      region_.add_output({}, ops::map(region_, [](const Expr& i) { return i + 1; }, region_.inputs()[0]));
    arguments_ = inner.arguments();
    return count();
  }

  Results enter(Site& inner) {
    Results state(state_.size());
    Value* iteration = region_.add_input({}, {DType::Int64, {}});
    for (const auto& [i, first] : carried_) state[i] = like(inner, state_[i], region_.add_input({}, first->type));
    if (counts_trips_) region_.add_input({}, iteration->type);
    for (const size_t& i : filled_) {
      const List list = site_.list_of(state_[i]) != nullptr ? *site_.list_of(state_[i]) : List{.grows = true};
      const Filling filling{.variable = &i, .iteration = iteration, .first = std::ssize(list.written)};
      state[i] = inner.stand_in(List{.size = list.size, .dtype = list.dtype, .grows = list.grows, .filling = filling});
    }
    for (size_t i = 0; i < state.size(); ++i)
      if (state[i] == nullptr) state[i] = inner.capture(state_[i]);
    return state;
  }

  bool notice_changes(const Results& before, const Results& after) {
    fillings_.clear();
    const auto is_left_alone = [&](const size_t& i) {
      const List* list = site_.list_of(after[i]);
      if (list == nullptr || !list->filling || list->filling->variable != &i || list->filling->element == nullptr)
        return true;
      fillings_.emplace(i, *list);
      return false;
    };
    if (std::erase_if(filled_, is_left_alone) > 0) return true;

    const size_t known = carried_.size();
    site_.graph().set_origin(origin_);
    for (size_t i = 0; i < before.size(); ++i) {
      if (after[i] == before[i] || carried_.contains(i) || filled_.contains(i)) continue;
      if (extends(after[i], before[i]) && extended_.insert(i).second) {
        filled_.insert(i);
        return true;
      }
      const List* written = site_.list_of(after[i]);
      if (const List* list = site_.list_of(state_[i]); list != nullptr && written != nullptr) {
        List shaped = *list;  // It learns the shape of its elements from the first that is written.
        shaped.element = element_shape(*written);
        if (ops::is_sized_within(region_, shaped.element.value_or(Shape())))
          fail(ErrorKind::Unsupported, "it collects tensors of varying sizes, other than one after another");
        state_[i] = site_.stand_in(std::move(shaped));
      }
      carried_[i] = as_tensor(site_, state_[i]);
    }
    return carried_.size() > known;
  }

  /// Finds the trip count, and checks where the lists are written. False if that changes the terms.
  bool count() {
    const Counters counters(region_, firsts());
    trips_ = counters.trips(*scalar_of(site_.graph(), INT64_MAX), *starts_);
    for (const auto& [i, list] : fillings_) {
      const bool is_in_order = counters.counts_from(*list.filling->position, list.filling->first);
      if (is_in_order && (trips_ || list.grows || is_ragged(list))) continue;
      filled_.erase(i);
      return false;
    }
    if (const bool must_count = !trips_ && !filled_.empty(); std::exchange(counts_trips_, must_count) != must_count)
      return false;
    if (counts_trips_) counting_body_ = region_.clone();
    only_counts_ = counters.size() == carried_.size();
    for (const auto& [i, list] : fillings_) add_rows(i, list);
    if (trips_) counters.simplify_body();
    return true;
  }

  /// A ragged element is padded, and followed by its length.
  void add_rows(size_t variable, const List& filled) {
    Value* element = filled.filling->element;
    region_.add_output({}, padded_to(region_, element, room_for(region_, element->shape())));
    if (!is_ragged(filled)) return;
    region_.add_output({}, scalar_of(region_, element->shape()[0]));
    ragged_.insert(variable);
  }

  Results firsts() const {
    Results values;
    for (const auto& [i, first] : carried_) values.push_back(first);
    if (counts_trips_) values.push_back(scalar_of(site_.graph(), 0));
    return values;
  }

  bool is_ragged(const List& filled) const {
    const Shape& shape = filled.filling->element->shape();
    if (shape.size() > 1 && ops::is_sized_within(region_, part(shape, 1)))
      fail(ErrorKind::Unsupported, "it collects tensors that vary in more than their first axis");
    return ops::is_sized_within(region_, shape);
  }

  List with_rows(const List& list, Value* rows) const {
    Graph& graph = site_.graph();
    Results parts;
    for (const auto& [position, element] : list.written) parts.push_back(stack(graph, {element}, 0));
    parts.push_back(rows);
    if (parts.size() > 1) rows = ops::concat(graph, parts, 0);
    const Expr size = max(list.size, rows->shape()[0]);
    return {.size = size,
            .dtype = list.dtype,
            .grows = list.grows,
            .stacked = padded_to(graph, rows, with_axis(rows->shape(), 0, size))};
  }

  List with_pieces(const List& list, Value* pieces, Value* lengths) const {
    Graph& graph = site_.graph();
    Results parts;
    for (const auto& [position, element] : list.written) parts.push_back(element);
    parts.push_back(run_together(graph, pieces, lengths));
    return {
        .size = lengths->shape()[0] + list.written.size(), .dtype = list.dtype, .joined = ops::concat(graph, parts, 0)};
  }

  Site& site_;
  const Sources& origin_;
  Results state_;
  Value* starts_;

  // The terms.
  std::map<size_t, Value*> carried_;  ///< The first value of each variable that changes.
  std::set<size_t> filled_;
  std::set<size_t> extended_;  ///< The tensors that have had their turn among those.
  bool counts_trips_ = false;  ///< In a further carried value.

  // What came of them.
  Graph region_;
  Graph counting_body_;
  Results arguments_;
  std::map<size_t, List> fillings_;
  std::set<size_t> ragged_;
  std::optional<Expr> trips_;
  bool only_counts_ = false;
};

/// Nothing unless the loop fills long lists, each element on its own.
std::optional<Results> as_long_map(Site& site, const Sources& origin, const Results& state, Value* starts,
                                   const Step& condition, const Step& body) {
  const auto is_long = [&](const Value* value) {
    return is_open_ended(site.list_of(value)) && always(less(kMostUnrolledMaps, site.list_of(value)->size));
  };
  if (std::ranges::none_of(state, is_long)) return std::nullopt;
  try {
    if (LoopRegion loop(site, origin, state, starts, condition, body); loop.is_map()) return std::move(loop).finish();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unsupported && error.kind() != ErrorKind::BadInput) throw;
  }
  return std::nullopt;  // Unrolling can do what a region cannot, and otherwise meets the same fault.
}

}  // namespace

Results lower_while(Site& site, const Sources& origin, Results state, const Step& condition, const Step& body,
                    const std::function<bool()>& may_unroll) {
  for (int iteration = 0;; ++iteration) {
    const Results verdict = condition(site, state);
    require(verdict.size() == 1, "its condition gives {} values", verdict.size());
    Value* goes_on = truth_of(site, verdict.front());
    if (goes_on->constant && integers_of(*goes_on->constant).front() == 0) return state;
    if (!goes_on->constant || iteration == kMostUnrolled || !may_unroll())
      return LoopRegion(site, origin, std::move(state), goes_on, condition, body).finish();
    if (iteration == 0)
      if (auto results = as_long_map(site, origin, state, goes_on, condition, body)) return *std::move(results);
    state = body(site, state);
  }
}

}  // namespace eaves::tensorflow
