#include <algorithm>
#include <unordered_map>

#include "base/elements.h"
#include "ops/compose.h"
#include "ops/nonce.h"

namespace eaves::ops {
namespace {

/// Far more than any shape or list of pads holds, and few enough to treat one by one.
constexpr int64_t kMostElements = 256;

using Elements = std::vector<Expr>;
using Known = std::unordered_map<const Value*, Elements>;

std::optional<int64_t> small_count(const Shape& shape) {
  const auto dims = static_dims(shape);
  if (!dims || element_count(*dims) > kMostElements) return std::nullopt;
  return element_count(*dims);
}

/// Loads from constants and from elements already known, and unrolls reductions.
class KnownOperands final : public Operands {
 public:
  KnownOperands(const Node& node, const Known& known) : node_(node), known_(known) {}

  bool gave_up() const { return gave_up_; }

  Expr load(size_t operand, const Index& index, const Expr& guard) override {
    const Value& input = *node_.inputs[operand];
    const Expr position = flatten(index, input.shape());
    const int64_t count = product(input.shape()).value();
    const int64_t first = std::max<int64_t>(position->range.min, 0);
    const int64_t last = std::min(position->range.max, count - 1);
    gave_up_ |= first <= last && last - first >= kMostElements;
    if (gave_up_ || first > last || always(!guard)) return Expr::integer(input.dtype(), 0);
    Expr chosen = element(input, last);
    for (int64_t at = last - 1; at >= first; --at) chosen = select(equal(position, at), element(input, at), chosen);
    return chosen;
  }

  Expr reduce(Op combiner, const Shape& extents, const std::function<Expr(const Index&)>& body) override {
    const auto count = small_count(extents);
    gave_up_ |= !count;
    Expr result = body(Index(extents.size(), 0));
    if (gave_up_ || count == 0) return identity_of(combiner, result.dtype());
    for (int64_t at = 1; at < count; ++at) result = binary(combiner, result, body(unflatten(at, extents)));
    return result;
  }

 private:
  Expr element(const Value& input, int64_t at) const {
    return input.constant ? Expr::element_of(*input.constant, at) : known_.at(&input)[at];
  }

  const Node& node_;
  const Known& known_;
  bool gave_up_ = false;
};

/// The elements of a constant, or of a result whose operands are constant or known.
std::optional<Elements> elements_of(const Value& value, int64_t count, const Known& known) {
  const auto assumption = value.constant ? nullptr : value.producer->primitive->assumption;
  if (assumption != nullptr && !always(assumption(*value.producer))) return std::nullopt;
  Elements elements;
  for (int64_t at = 0; at < count; ++at) {
    if (value.constant) {
      elements.push_back(Expr::element_of(*value.constant, at));
      continue;
    }
    KnownOperands operands(*value.producer, known);
    elements.push_back(value.producer->primitive->element(*value.producer, unflatten(at, value.shape()), operands));
    if (operands.gave_up() || (value.producer->inputs.empty() && mentions(elements.back(), kNonce)))
      return std::nullopt;
  }
  return elements;
}

}  // namespace

std::optional<std::vector<Expr>> known_elements(const Value& value) {
  Known known;
  std::vector<const Value*> pending{&value};
  while (!pending.empty()) {
    const Value* next = pending.back();
    const Node* producer = next->producer;
    const auto count = small_count(next->shape());
    if (!count || (!next->constant && (producer == nullptr || producer->primitive->element == nullptr)))
      return std::nullopt;
    if (producer != nullptr) {
      const auto missing = std::ranges::find_if(
          producer->inputs, [&](const Value* input) { return !input->constant && !known.contains(input); });
      if (missing != producer->inputs.end()) {
        pending.push_back(*missing);
        continue;
      }
    }
    auto elements = elements_of(*next, *count, known);
    if (!elements) return std::nullopt;
    known.emplace(next, std::move(*elements));
    pending.pop_back();
  }
  return std::move(known.at(&value));
}

}  // namespace eaves::ops
