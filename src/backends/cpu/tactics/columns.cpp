#include "backends/cpu/tactics/columns.h"

#include <algorithm>
#include <set>

#include "backends/cpu/tactics/cost.h"

namespace eaves::cpu {
namespace {

/// The constants by which something is divided that changes along a row.
std::set<int64_t> column_divisors(const Formula& formula) {
  std::set<int64_t> divisors;
  visit(formula.value, [&](const Expr& part) {
    if ((part.op() == Op::FloorDiv || part.op() == Op::Mod) && !part->reads_data && part.operand(1).is_constant() &&
        mentions(part.operand(0), formula.variables.back()->name))
      divisors.insert(part.operand(1).value());
  });
  return divisors;
}

/// Makes one axis of the last two for as long as the formula stays the same, so that rows are long. Not so a row with
/// a division in it, which is otherwise done once for all rows.
void lengthen_rows(Formula& formula) {
  Index& variables = formula.variables;
  Shape& extents = formula.extents;
  while (variables.size() > 1 && column_divisors(formula).empty()) {
    const Expr outer = variables.end()[-2];
    const Expr inner = variables.back();
    const Expr extent = extents.end()[-2] * extents.back();
    const Expr joint = Expr::index(inner->name + "+", extent);
    const Substitution join{{outer->name, 0}, {inner->name, joint}};
    const Substitution part{{joint->name, outer * extents.back() + inner}};
    const Expr value = substitute(formula.value, join);
    const Expr position = substitute(formula.position, join);
    if (substitute(value, part) != formula.value || substitute(position, part) != formula.position) return;
    variables.pop_back();
    extents.pop_back();
    std::tie(formula.value, formula.position, variables.back(), extents.back()) =
        std::tie(value, position, joint, extent);
  }
}

/// The axes around a short row serve better, although they are strided.
void avoid_short_rows(Formula& formula, const Site& site) {
  const auto length = [&](const Formula& each) { return optimal(each.extents.back(), site); };
  Formula turned = formula;
  for (size_t turn = 1; turn < turned.extents.size() && length(formula) < kShortRow; ++turn) {
    for (Shape* list : {&turned.variables, &turned.extents}) std::rotate(list->begin(), list->end() - 1, list->end());
    lengthen_rows(turned);
    if (length(turned) > length(formula)) formula = turned;
  }
}

/// A reshape that merges axes takes each index apart again. With those axes kept apart, that happens once a row.
void avoid_divisions(Formula& formula) {
  const Expr column = formula.variables.back();
  const Expr columns = formula.extents.back();
  for (const int64_t divisor : column_divisors(formula)) {
    if (divisor < kShortRow || known_divisor(columns) % divisor != 0) continue;
    const Expr outer = Expr::index(column->name + "/", floor_div(columns, divisor));
    const Expr inner = Expr::index(column->name + "%", divisor);
    Formula cut = formula;
    for (Expr* part : {&cut.value, &cut.position}) *part = substitute(*part, {{column->name, outer * divisor + inner}});
    cut.variables.back() = outer;
    cut.extents.back() = floor_div(columns, divisor);
    cut.variables.push_back(inner);
    cut.extents.emplace_back(divisor);
    if (!column_divisors(cut).empty()) continue;
    formula = std::move(cut);
    return;
  }
}

/// Whether each load, within a row, reads evenly spaced elements under one guard.
bool streams(const Formula& formula) {
  const Expr& column = formula.variables.back();
  bool holds = true;
  visit(formula.value, [&](const Expr& part) {
    if (part.op() != Op::Load) return;
    const auto position_at = [&](int64_t at) { return substitute(part.operand(1), {{column->name, at}}); };
    holds = holds && !mentions(part.operand(0), column->name) &&
            position_at(0) + (position_at(1) - position_at(0)) * column == part.operand(1);
  });
  return holds;
}

/// One that leaves no rest, if a fair one does.
int64_t piece_of(const Expr& length) {
  constexpr int64_t kShortest = 256, kLongest = 1024;
  int64_t piece = kLongest;
  while (piece > kShortest && known_divisor(length) % piece != 0) --piece;
  return piece;
}

}  // namespace

void choose_columns(Formula& formula, const Site& site) {
  lengthen_rows(formula);
  avoid_divisions(formula);
  avoid_short_rows(formula, site);
}

void avoid_gathers(Formula& formula, const Site& site) {
  constexpr double kLongRow = 32;
  if (formula.variables.back().is_constant() || streams(formula)) return;
  for (size_t axis = formula.variables.size() - 1; axis-- > 0;) {
    Formula turned = formula;
    for (Shape* list : {&turned.variables, &turned.extents}) std::swap((*list)[axis], list->back());
    if (optimal(turned.extents.back(), site) < kLongRow || !streams(turned)) continue;
    formula = turned;
    return;
  }
}

void fold_in_pieces(Formula& formula, const Expr& length) {
  const int64_t piece = piece_of(length);
  const Expr pieces = floor_div(length, piece);
  const Expr rest = floor_mod(length, piece);
  formula.value = transform(formula.value, [&](const Expr& part) {
    if (part.op() != Op::Reduce || part.operand(1) != length) return part;
    const Op combiner = part->combiner;
    const std::string& name = part.operand(0)->name;
    const auto run_of = [&](const Expr& first, const Expr& count) {
      const Expr term = Expr::index(name + "%", count);
      return Expr::reduce(combiner, term, count, substitute(part.operand(2), {{name, first + term}}));
    };
    const Expr which = Expr::index(name + "/", pieces);
    const Expr most = Expr::reduce(combiner, which, pieces, run_of(which * piece, piece));
    return rest == 0 ? most : binary(combiner, most, run_of(pieces * piece, rest));
  });
  formula.whole_rows = true;
  formula.variables.push_back(Expr::index("%piece", piece));
  formula.extents.emplace_back(piece);
}

}  // namespace eaves::cpu
