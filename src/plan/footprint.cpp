#include "plan/footprint.h"

#include <algorithm>
#include <numeric>

#include "base/elements.h"
#include "base/math.h"

namespace eaves {
namespace {

/// Any of 0, step, 2 * step, ... up to most * step.
struct Term {
  int64_t step;
  int64_t most;
};

void add_terms(const Footprint& footprint, std::vector<Term>& terms) {
  terms.push_back({1, footprint.element_bytes - 1});
  for (size_t axis = 0; axis < footprint.shape.size(); ++axis)
    terms.push_back({std::abs(footprint.strides[axis]) * footprint.element_bytes, footprint.shape[axis] - 1});
}

/// The same sums from fewer terms, in ascending order: a term joins a finer one that fills its gaps.
std::vector<Term> coalesced(std::vector<Term> terms) {
  std::erase_if(terms, [](const Term& term) { return term.step == 0 || term.most == 0; });
  std::ranges::sort(terms, {}, &Term::step);
  std::vector<Term> joined;
  for (const Term& term : terms) {
    if (!joined.empty() && term.step % joined.back().step == 0 &&
        term.step / joined.back().step <= joined.back().most + 1)
      joined.back().most += term.step / joined.back().step * term.most;
    else
      joined.push_back(term);
  }
  return joined;
}

/// Whether the terms can add up to `total`. Each multiple that it tries costs one of `patience`.
bool can_sum_to(std::span<const Term> terms, int64_t total, int64_t& patience) {
  if (terms.empty()) return total == 0;
  const Term& coarsest = terms.back();
  const auto finer = terms.first(terms.size() - 1);
  int64_t reach = 0;
  int64_t divisor = coarsest.step;
  for (const Term& term : finer) {
    reach += term.step * term.most;
    divisor = std::gcd(divisor, term.step);
  }
  if (total % divisor != 0) return false;

  const int64_t last = std::min(coarsest.most, floor_div(total, coarsest.step));
  for (int64_t times = std::max<int64_t>(0, ceil_div(total - reach, coarsest.step)); times <= last; ++times)
    if (--patience < 0 || can_sum_to(finer, total - times * coarsest.step, patience)) return true;
  return false;
}

}  // namespace

Footprint Footprint::of(const View& view, const Bindings& sizes) {
  return {.shape = evaluate(view.shape, sizes),
          .strides = evaluate(view.strides, sizes),
          .offset = evaluate(view.offset, sizes),
          .element_bytes = byte_size(view.dtype, 1)};
}

int64_t Footprint::count() const { return element_count(shape); }

int64_t Footprint::begin() const {
  if (count() == 0) return 0;
  int64_t lowest = offset;
  for (size_t axis = 0; axis < shape.size(); ++axis) lowest += std::min<int64_t>(strides[axis], 0) * (shape[axis] - 1);
  return lowest;
}

int64_t Footprint::end() const {
  if (count() == 0) return 0;
  int64_t highest = offset;
  for (size_t axis = 0; axis < shape.size(); ++axis) highest += std::max<int64_t>(strides[axis], 0) * (shape[axis] - 1);
  return highest + 1;
}

int64_t Footprint::position(int64_t ordinal) const {
  int64_t position = offset;
  for (size_t axis = shape.size(); axis-- > 0;) {
    position += ordinal % shape[axis] * strides[axis];
    ordinal /= shape[axis];
  }
  return position;
}

bool overlap(const Footprint& a, const Footprint& b) {
  if (a.count() == 0 || b.count() == 0) return false;
  // They meet if a way up from the first byte of one and a way down from the last of the other span the distance.
  std::vector<Term> terms;
  add_terms(a, terms);
  add_terms(b, terms);
  int64_t patience = 1 << 20;
  return can_sum_to(coalesced(std::move(terms)), b.end() * b.element_bytes - 1 - a.begin() * a.element_bytes, patience);
}

Bindings bindings_at(std::span<const SizeSymbol> symbols, int64_t SizeSymbol::* point) {
  Bindings sizes;
  for (const SizeSymbol& symbol : symbols) sizes[symbol.name] = symbol.*point;
  return sizes;
}

}  // namespace eaves
