// Ordering and selection. The primitives pad their results to a bound, where ONNX's operators give what they find.
#include <cmath>

#include "base/elements.h"
#include "formats/onnx/raising/formula.h"
#include "formats/onnx/raising/spellings.h"
#include "ops/movement.h"
#include "ops/ordering.h"
#include "ops/selection.h"

namespace eaves::onnx {
namespace {

using Results = std::optional<Names>;

Results spell_cumulate(const Request& request) {
  if (request.node.attributes.get<std::string>("combiner") != to_string(Op::Add)) return std::nullopt;
  Scribe& scribe = request.scribe;
  return request.narrowed(scribe.add("CumSum", {request.wide(0), scribe.scalar(ops::axis_of(request.node))}));
}

Results spell_top_k(const Request& request) {
  const int64_t axis = ops::axis_of(request.node);
  const Name count = request.scribe.vector(Shape{request.shape()[axis]});
  const model::Attributes attributes{{"axis", axis}, {"largest", request.node.attributes.get<int64_t>("largest")}};
  return Names{request.scribe.add_with_outputs(2, "TopK", {request.wide(0), count}, attributes)[1]};
}

Results spell_scatter(const Request& request) {
  Scribe& scribe = request.scribe;
  Name indices = scribe.converted(request.inputs[1], request.node.inputs[1]->dtype(), DType::Int64);
  if (request.input_shape(1) != request.input_shape(2)) indices = scribe.expanded(indices, request.input_shape(2));
  return request.narrowed(scribe.add(
      "ScatterElements", {request.wide(0), indices, request.wide(2)},
      {{"axis", ops::axis_of(request.node)}, {"reduction", request.node.attributes.get<std::string>("combiner")}}));
}

/// An Int64 vector, filled up to `size`.
Name padded(Scribe& scribe, const Name& found, const Expr& size, int64_t fill) {
  const Shape whole{size};
  const Name rest = scribe.expanded(scribe.scalar(fill), whole);
  const Name joined = scribe.add("Concat", {found, rest}, {{"axis", 0}});
  return scribe.add("Slice", {joined, scribe.integers({0}), scribe.vector(whole)});
}

Results spell_true_positions(const Request& request) {
  const Name found = nonzero(request.scribe, request.inputs[0]);
  return Names{padded(request.scribe, found, request.shape()[0], 0), request.scribe.add("Size", {found})};
}

Results spell_group_rows(const Request& request) {
  Scribe& scribe = request.scribe;
  const Names found = scribe.add_with_outputs(
      4, "Unique", {request.wide(0)}, {{"axis", 0}, {"sorted", request.node.attributes.get<int64_t>("sorted")}});
  const Expr& rows = request.shape()[0];
  return Names{padded(scribe, found[1], rows, 0), padded(scribe, found[3], rows, 0), found[2],
               scribe.add("Size", {found[1]})};
}

/// Rows of (batch, class, box), grouped by the first two.
Name suppressed(const Request& request) {
  Names inputs = request.inputs;
  // ONNX has no NaN to turn the threshold off.
  if (const std::optional<Tensor>& least = request.node.inputs[4]->constant; !least) {
    const Expr given = Expr::argument(0, DType::Float32);
    inputs[4] = write_formula(request.scribe, select(equal(given, given), given, -HUGE_VAL), {inputs[4]});
  } else if (std::isnan(reals_of(*least).front())) {
    inputs.pop_back();
  }
  return request.scribe.add("NonMaxSuppression", inputs);
}

Results spell_suppress_overlaps(const Request& request) {
  Scribe& scribe = request.scribe;
  const Shape& shape = request.shape();
  const Name rows = suppressed(request);
  const auto column = [&](int64_t i) { return scribe.add("Gather", {rows, scribe.scalar(i)}, {{"axis", 1}}); };
  const Expr lines = shape[0] * shape[1];
  if (lines == 1) return Names{scribe.reshaped(padded(scribe, column(2), shape[2], -1), shape)};

  // A box's place in its line is how far it comes after the line's first row.
  const Expr a = Expr::argument(0, DType::Int64);
  const Expr b = Expr::argument(1, DType::Int64);
  const Name line = write_formula(scribe, a * shape[1] + b, {column(0), column(1)});
  const Name row = scribe.add("Range", {scribe.scalar(0), scribe.add("Size", {line}), scribe.scalar(1)});
  const Name firsts = scribe.add("ScatterElements", {scribe.expanded(scribe.scalar(kMaxSize), {lines}), line, row},
                                 {{"reduction", "min"}});
  const Name place = scribe.add("Sub", {row, scribe.add("Gather", {firsts, line})});
  const Name position = write_formula(scribe, a * shape[2] + b, {line, place});
  const Name none = scribe.expanded(scribe.scalar(-1), {product(shape)});
  return Names{scribe.reshaped(scribe.add("ScatterElements", {none, position, column(2)}), shape)};
}

}  // namespace

Name nonzero(Scribe& scribe, const Name& flags) {
  return scribe.add("Squeeze", {scribe.add("NonZero", {flags}), scribe.integers({0})});
}

Spellings selection_spellings() {
  return {{&ops::kCumulate, spell_cumulate}, {&ops::kGroupRows, spell_group_rows},
          {&ops::kScatter, spell_scatter},   {&ops::kSuppressOverlaps, spell_suppress_overlaps},
          {&ops::kTopK, spell_top_k},        {&ops::kTruePositions, spell_true_positions}};
}

}  // namespace eaves::onnx
