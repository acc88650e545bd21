// A rule for each primitive that may touch counted rows.
#include "builder/stages/masking/masking.h"

#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "builder/stages/masking/idioms.h"
#include "builder/stages/masking/masked_graph.h"
#include "ir/sweep.h"
#include "ops/compose.h"
#include "ops/data_sizes.h"
#include "ops/elementwise.h"
#include "ops/indexed.h"
#include "ops/movement.h"
#include "ops/ordering.h"
#include "ops/reduce.h"
#include "ops/selection.h"

namespace eaves::builder {
namespace {

using ops::Reader;
using ops::with_axis;
using Values = std::vector<Value*>;
using X = const Expr&;

using Twins = std::vector<Twin>;

const Rows* if_gapped(const Rows* rows) { return rows != nullptr && !rows->is_prefix ? rows : nullptr; }

/// Each rule gives nothing for a node that it cannot translate. That matters only if an output needs the node.
class Masker {
 public:
  std::optional<Graph> translate(const Graph& source) && {
    for (const Value* input : source.inputs()) masked_.set_twin(input, {graph_.add_input(input->name, input->type)});
    for (const Node* node : Sweep(source)) {
      graph_.set_origin(node->sources);
      if (node->is(ops::kReadSize)) {
        const Expr symbol = ops::DataSize::of(*node).symbol;
        if (symbol->range.min < 0) return std::nullopt;
        masked_.add_count(symbol->name, node->inputs[0]);
      } else if (!copy(*node) && node->outputs.size() == 1) {
        if (const Twin twin = translate(*node); twin.data != nullptr) masked_.set_twin(node->output(), twin);
      }
    }
    for (const auto& [name, value] : source.outputs()) {
      const Twin twin = masked_.twin_of(value);
      if (twin.data == nullptr || twin.is_counted()) return std::nullopt;
      graph_.add_output(name, twin.data);
    }
    graph_.set_origin({});
    graph_.tidy();
    return std::move(graph_);
  }

 private:
  bool copy(const Node& node) {
    Values operands;
    for (const Value* input : node.inputs) {
      const Twin twin = masked_.twin_of(input);
      if (twin.data == nullptr || twin.is_counted()) return false;
      operands.push_back(twin.data);
    }
    if (masked_.mentions_counts(node)) return false;
    if (node.is(ops::kGather)) operands[1] = uncast(operands[1]);
    std::vector<Graph> regions;
    for (const Graph& region : node.regions) {
      std::optional<Graph> masked = mask_instead_of_counting(region);
      regions.push_back(masked ? *std::move(masked) : region.clone());
    }
    const Node* twin = graph_.add_node(*node.primitive, operands, node.attributes, std::move(regions));
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      twin->outputs[i]->name = node.outputs[i]->name;
      masked_.set_twin(node.outputs[i], {twin->outputs[i]});
    }
    if (node.is(ops::kTruePositions))
      masked_.set_twin(node.outputs[1], {masked_.total_of(operands[0])});  // It needs no search.
    return true;
  }

  Twin translate(const Node& node) {
    const std::optional<int> axis = masked_.counted_axis(node.output()->shape());
    if (!axis) return {};
    if (node.is(ops::kSlice) && node.output()->rank() == 1)
      if (const Twin found = selection(node); found.data != nullptr) return found;
    if (const Value* part = node.is(ops::kSlice) ? part_taken_by(node) : nullptr) return masked_.twin_of(part);
    Twins in;
    for (const Value* input : node.inputs) in.push_back(masked_.twin_of(input));
    if (node.is(ops::kGather) && *axis == 0 && ops::axis_of(node) == 0)
      if (const Twin found = first_rows(node, in[0]); found.data != nullptr) return found;
    if (std::ranges::count(in, nullptr, &Twin::data) != 0) return {};

    if (keeps_order(node)) return reshape(node, in[0], *axis);
    if (node.is(ops::kGather)) return gather(node, in[0], in[1]);
    if (node.is(ops::kElementwise) && is_cast(node) && in[0].are_places) {
      in[0].data = ops::elementwise(graph_, {in[0].data}, ops::function_of(node));
      return in[0];
    }
    // Anything else would tell a place from the position that it stands for.
    if (std::ranges::any_of(in, &Twin::into)) return {};
    if (node.is(ops::kElementwise)) return elementwise(node, in, *axis);
    if (node.is(ops::kSizes)) return sizes(node);
    if (node.is(ops::kGenerate)) return generate(node, *axis);
    if (node.is(ops::kBroadcast)) return broadcast(node, in[0], *axis);
    if (node.is(ops::kSlice)) return slice(node, in[0], *axis);
    if (node.is(ops::kConcat)) return concat(node, in, *axis);
    if (node.is(ops::kPad) && *axis < 0) return pad(node, in);
    if (node.is(ops::kReduce) && *axis < 0) return sum(node, in[0]);
    if (node.is(ops::kTopK)) return sort(node, in[0]);
    return {};
  }

  /// The slice that trims the padded result of a search, or of a suppression, to its count.
  Twin selection(const Node& node) {
    const Value* padded = origin_of(node.inputs[0]);
    const Expr& count = node.output()->shape()[0];
    const ops::Slicing slicing = ops::Slicing::of(node);
    if (padded->producer == nullptr || count.op() != Op::Symbol || masked_.scalar_of(count->name) == nullptr ||
        slicing.starts[0] != 0 || slicing.steps[0] != 1 || node.output()->dtype() != DType::Int64)
      return {};
    const Node& finder = *padded->producer;
    const Value* read = origin_of(masked_.scalar_of(count->name));
    if (finder.is(ops::kSuppressOverlaps) && counts_boxes(read, padded)) return suppression(finder, count);
    if (!finder.is(ops::kTruePositions) || read != finder.outputs[1]) return {};
    const Twin flags = masked_.spread(masked_.twin_of(finder.inputs[0]), finder.inputs[0]->shape()[0]);
    if (flags.data == nullptr || flags.data->shape()[0]->range.max > kMostRows) return {};
    Value* mask = flags.rows == nullptr ? flags.data : ops::map(graph_, std::bit_and(), flags.rows->mask, flags.data);
    return {masked_.iota(mask->shape()[0]), 0, masked_.add_rows(count, mask, false), true, if_gapped(flags.rows), true};
  }

  Twin suppression(const Node& node, const Expr& count) {
    Twins in;
    for (const Value* input : node.inputs) in.push_back(masked_.twin_of(input));
    const Shape& given = node.inputs[1]->shape();
    if (std::ranges::count(in, nullptr, &Twin::data) != 0 || given[0] != 1 || given[1] != 1 ||
        in[0].rows != in[1].rows || (in[1].is_counted() && in[1].rows == nullptr))
      return {};
    // No more boxes are kept than there are, so a limit need not say so.
    const int64_t bound = node.attributes.get<int64_t>("bound");
    if (const auto most = ops::known_elements(*node.inputs[2]);
        most && (most->front() == min(bound, given[2]) || most->front() == min(given[2], bound)))
      in[2].data = graph_.add_constant(tensor_of_integers(DType::Int64, {}, {&bound, 1}));
    const Values operands{in[0].data, masked_.filled(in[1], std::nan("")), in[2].data, in[3].data, in[4].data};
    Value* kept = graph_.add_node(ops::kSuppressOverlaps, operands, node.attributes)->output();
    kept = ops::reshape(graph_, kept, {kept->shape()[2]});
    const Rows* rows = masked_.add_rows(count, ops::map(graph_, [](X box) { return less_equal(0, box); }, kept), true);
    return {ops::map(graph_, [](X box) { return max(box, 0); }, kept), 0, rows, true, if_gapped(in[1].rows)};
  }

  Twin reshape(const Node& node, Twin twin, int axis) {
    const Shape& from = node.inputs[0]->shape();
    const Shape& to = node.output()->shape();
    if (axis < 0 || !twin.is_counted() || from[twin.axis] != to[axis] ||
        product(std::span(from).first(twin.axis)) != product(std::span(to).first(axis)))
      return {};
    twin.data = ops::reshape(graph_, twin.data, with_axis(to, axis, twin.data->shape()[twin.axis]));
    twin.axis = axis;
    return twin;
  }

  /// A gather at 0, 1, 2 and so on. Its source bounds their count, which may have no bound of its own.
  Twin first_rows(const Node& node, const Twin& source) {
    const Node* places = origin_of(node.inputs[1])->producer;
    if (source.data == nullptr || source.axis > 0 || (source.is_counted() && source.rows == nullptr) ||
        node.inputs[1]->rank() != 1 || places == nullptr || !places->is(ops::kGenerate) || !is_iota(*places))
      return {};
    return masked_.leading(source, 0, node.output()->shape()[0]);
  }

  Twin gather(const Node& node, Twin source, const Twin& places) {
    if (ops::axis_of(node) != 0 || source.axis > 0 || places.axis != 0 || !places.are_places ||
        places.data->rank() != 1 || places.into != if_gapped(source.rows))
      return {};
    if (source.is_counted() && source.rows == nullptr) return source;
    source.data = places.is_iota ? masked_.with_room(source.data, 0, places.rows->room())
                                 : ops::gather(graph_, source.data, uncast(places.data), 0);
    return {source.data, 0, places.rows, source.are_places, source.into};
  }

  Twin elementwise(const Node& node, const Twins& in, int axis) {
    bool may_fail = false;
    visit(ops::function_of(node), [&](X part) { may_fail |= part.op() == Op::Require; });
    if (may_fail || axis < 0 || masked_.mentions_counts(node)) return {};
    const Rows* rows = nullptr;
    Values operands;
    for (size_t i = 0; i < in.size(); ++i) {
      const Shape& shape = node.inputs[i]->shape();
      const int own = axis - (node.output()->rank() - node.inputs[i]->rank());
      if (in[i].is_counted() ? in[i].axis != own || shape[own] != node.output()->shape()[axis]
                             : own >= 0 && shape[own] != 1)
        return {};
      if (rows == nullptr) rows = in[i].rows;
      if (in[i].rows != nullptr && in[i].rows != rows) return {};
      operands.push_back(in[i].data);
    }
    return {ops::elementwise(graph_, operands, ops::function_of(node)), axis, rows};
  }

  Twin sizes(const Node& node) {
    const std::optional<std::vector<Expr>> elements = ops::known_elements(*node.output());
    bool lost = !elements || elements->empty();
    if (lost) return {};
    Value* data = ops::indexed(graph_, node.output()->shape(), [&](Reader& at, const Index& i) {
      Expr chosen = masked_.as_data(at, elements->front(), lost);
      for (size_t k = 1; k < elements->size(); ++k)
        chosen =
            select(equal(flatten(i, node.output()->shape()), k), masked_.as_data(at, (*elements)[k], lost), chosen);
      return chosen;
    });
    return {lost ? nullptr : data};
  }

  Twin generate(const Node& node, int axis) {
    const Expr& function = node.attributes.get<Expr>("function");
    const Shape& shape = node.output()->shape();
    if (axis < 0) return {};
    if (function.is_constant()) return {ops::generate(graph_, with_axis(shape, axis, 1), function), axis};
    if (!is_iota(node)) return {};
    const Rows* rows = masked_.prefix(shape[0]);
    return rows != nullptr ? Twin{masked_.iota(rows->room(), function.dtype()), 0, rows, true, nullptr, true} : Twin();
  }

  /// Makes rows that are all alike.
  Twin broadcast(const Node& node, const Twin& twin, int axis) {
    const int own = axis - (node.output()->rank() - node.inputs[0]->rank());
    if (axis < 0 || twin.is_counted() || (own >= 0 && twin.data->shape()[own] != 1)) return {};
    return {ops::broadcast(graph_, twin.data, with_axis(node.output()->shape(), axis, 1)), axis};
  }

  Twin slice(const Node& node, Twin twin, int axis) {
    ops::Slicing slicing = ops::Slicing::of(node);
    if (axis < 0 || (twin.is_counted() && twin.axis != axis) || slicing.starts[axis] != 0 || slicing.steps[axis] != 1 ||
        masked_.counted_axis(slicing.starts) != -1)
      return {};
    const Expr& count = node.output()->shape()[axis];
    if (count != node.inputs[0]->shape()[axis] && (twin.rows != nullptr || !twin.is_counted())) {
      twin = masked_.leading(twin, axis, count);
      if (twin.data == nullptr) return {};
    }
    slicing.sizes[axis] = twin.data->shape()[axis];
    return twin.with(ops::slice(graph_, twin.data, slicing.starts, slicing.steps, slicing.sizes));
  }

  Twin concat(const Node& node, Twins in, int axis) {
    const int along = static_cast<int>(ops::axis_of(node));
    if (axis < 0) return in.size() == 2 && in[1].is_counted() ? completed(node, in[0], in[1], along) : Twin();
    Values parts;
    Values masks;
    for (size_t i = 0; i < in.size(); ++i) {
      in[i] = masked_.spread(in[i], node.inputs[i]->shape()[axis]);
      if (in[i].rows == nullptr || in[i].axis != axis || (along != axis && in[i].rows != in[0].rows)) return {};
      parts.push_back(in[i].data);
      masks.push_back(in[i].rows->mask);
    }
    Value* whole = ops::concat(graph_, parts, along);
    if (along != axis) return in[0].with(whole);
    const Rows*& rows = joined_[masks];
    if (rows == nullptr) rows = masked_.add_rows(node.output()->shape()[axis], ops::concat(graph_, masks, 0), false);
    return {whole, axis, rows};
  }

  /// Rows without gaps, and after them as many equal ones as make a fixed number.
  Twin completed(const Node& node, const Twin& front, const Twin& filler, int axis) {
    if (front.axis != axis || front.rows == nullptr || !front.is_dense() || filler.rows != nullptr ||
        (filler.is_counted() && filler.axis != axis))
      return {};
    return {ops::indexed(graph_, node.output()->shape(), [&](Reader& at, const Index& i) {
      const Expr exists = at.padded(front.rows->mask, {i[axis]});
      return select(exists, at.padded(front.data, i),
                    at(filler.data, filler.is_counted() ? with_axis(i, axis, 0) : Index()));
    })};
  }

  Twin pad(const Node& node, const Twins& in) {
    const ops::Padding padding = ops::Padding::of(node);
    const Shape none(padding.before.size());
    if (padding.mode != ops::PadMode::Constant || !in[0].is_counted() || padding.before != none ||
        with_axis(padding.after, in[0].axis, 0) != none)
      return {};
    return completed(node, in[0], in[1], in[0].axis);
  }

  Twin sum(const Node& node, const Twin& twin) {
    if (ops::reduction_of(node) != ops::Reduction::Sum || twin.rows == nullptr) return {};
    return {ops::reduce(graph_, masked_.filled(twin, 0), ops::Reduction::Sum, ops::axes_of(node))};
  }

  /// Absent rows get the lowest key, minus infinity. A row that has that key itself gets the next one.
  Twin sort(const Node& node, const Twin& keys) {
    if (keys.data->type.rank() != 1 || keys.data->dtype() != DType::Float32 || keys.rows == nullptr ||
        node.attributes.get<int64_t>("largest") == 0)
      return {};
    const Rows* rows = masked_.prefix(node.output()->shape()[0]);
    if (rows == nullptr || !always(less_equal(rows->room(), keys.rows->room()))) return {};
    Value* finite = ops::map(graph_, [](X key) { return max(key, std::numeric_limits<float>::lowest()); }, keys.data);
    Value* places = ops::top_k(graph_, masked_.filled(keys.with(finite), -HUGE_VAL), 0, rows->room(), true);
    return {places, 0, rows, true, if_gapped(keys.rows)};
  }

  MaskedGraph masked_;
  Graph& graph_ = masked_.graph();
  std::map<Values, const Rows*> joined_;  ///< By the masks of their parts.
};

}  // namespace

std::optional<Graph> mask_instead_of_counting(const Graph& graph) {
  const auto reads_sizes = [](const Node* node) { return node->is(ops::kReadSize) || ops::reads_sizes_inside(*node); };
  if (std::ranges::none_of(graph.nodes(), reads_sizes)) return std::nullopt;
  return Masker().translate(graph);
}

}  // namespace eaves::builder
