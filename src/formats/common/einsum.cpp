// Einsum, as matrix products of its operands from left to right.
#include "formats/common/einsum.h"

#include <algorithm>
#include <cctype>

#include "base/fail.h"
#include "formats/common/idioms.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace eaves::formats {
namespace {

/// A letter for each axis. Those of an ellipsis are numbers below all letters, counted from its last axis.
using Labels = std::string;
constexpr int64_t kMostUnnamed = 32;

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

/// The labels for which `keep` holds, once each.
Labels those(const Labels& labels, const std::function<bool(char)>& keep) {
  Labels kept;
  for (const char label : labels)
    if (!has(kept, label) && keep(label)) kept += label;
  return kept;
}

Labels unnamed(int64_t count) {
  Labels labels;
  while (count > 0) labels += static_cast<char>(count--);
  return labels;
}

Labels expand(std::string term, const std::function<int64_t(int64_t named)>& ellipsis_rank) {
  const size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  require(std::ranges::all_of(term, [](unsigned char letter) { return std::isalpha(letter) != 0; }),
          "its equation has a term with more than letters and one ellipsis");
  if (dots == std::string::npos) return term;
  const int64_t count = ellipsis_rank(std::ssize(term));
  require(count <= kMostUnnamed, "an ellipsis in its equation stands for more than {} axes", kMostUnnamed);
  return term.insert(dots, unnamed(count));
}

struct Term {
  Value* value;
  Labels labels;
};

class Contraction {
 public:
  Contraction(Graph& graph, std::string equation, std::span<Value* const> inputs) : graph_(graph) {
    std::erase(equation, ' ');
    const size_t arrow = equation.find("->");
    std::string_view left = std::string_view(equation).substr(0, arrow);
    require(std::cmp_equal(std::ranges::count(left, ',') + 1, inputs.size()),
            "its equation '{}' does not fit its {} inputs", equation, inputs.size());
    for (Value* input : inputs) {
      const std::string_view term = left.substr(0, left.find(','));
      left.remove_prefix(std::min(term.size() + 1, left.size()));
      add_term(input, expand(std::string(term), [&](int64_t named) { return input->rank() - named; }));
    }
    const Labels all = labels_from(0);
    const auto ellipsis = std::ssize(those(all, [](char label) { return label <= kMostUnnamed; }));
    Labels single = those(all, [&](char label) { return label > kMostUnnamed && std::ranges::count(all, label) == 1; });
    std::ranges::sort(single);
    output_ = arrow == std::string::npos ? unnamed(ellipsis) + single
                                         : expand(equation.substr(arrow + 2), [&](int64_t) { return ellipsis; });
    require(those(output_, [&](char label) { return has(all, label); }) == output_,
            "the output of its equation '{}' repeats a letter, or has one that no input has", equation);
  }

  Value* lower() const {
    Term result = terms_[0];
    for (size_t next = 1; next < terms_.size(); ++next)
      result = multiply(result, terms_[next], output_ + labels_from(next + 1));
    return arranged(result, output_);
  }

 private:
  void add_term(Value* input, const Labels& labels) {
    require(std::ssize(labels) == input->rank(), "its equation does not fit its input {}", to_string(input->shape()));
    for (int axis = 0; axis < input->rank(); ++axis) {
      const Expr& size = input->shape()[axis];
      Expr& known = sizes_.try_emplace(labels[axis], size).first->second;
      require(size == 1 || known == 1 || !differ(size, known), "its equation gives one letter the sizes {} and {}",
              to_string(known), to_string(size));
      known = ops::broadcast_shapes({known}, {size})[0];
    }
    terms_.push_back({input, labels});
  }

  Labels labels_from(size_t first) const {
    Labels all;
    for (const Term& term : std::span(terms_).subspan(first)) all += term.labels;
    return all;
  }

  Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const char label : labels) shape.push_back(sizes_.at(label));
    return shape;
  }

  /// With the axes `order`: the diagonal of those that repeat, and summed over the others.
  Value* arranged(const Term& term, const Labels& order) const {
    Value* value = term.value;
    if (value->shape() != shape_of(term.labels)) value = ops::broadcast(graph_, value, shape_of(term.labels));
    const Labels all = order + those(term.labels, [&](char label) { return !has(order, label); });
    if (all.size() == term.labels.size()) {
      Dims permutation;
      for (const char label : all) permutation.push_back(static_cast<int64_t>(term.labels.find(label)));
      value = ops::transpose(graph_, value, permutation);
    } else {
      value = ops::indexed(graph_, shape_of(all), [&](Reader& at, const Index& i) {
        Index source;
        for (const char label : term.labels) source.push_back(i[all.find(label)]);
        return at(value, source);
      });
    }
    const Dims summed = axis_range(std::ssize(order), std::ssize(all));
    return summed.empty() ? value
                          : without_axes(graph_, ops::reduce(graph_, value, ops::Reduction::Sum, summed), summed);
  }

  /// Sums over all labels but the `wanted` ones.
  Term multiply(const Term& a, const Term& b, const Labels& wanted) const {
    const Labels batch = those(a.labels, [&](char label) { return has(b.labels, label) && has(wanted, label); });
    const Labels inner = those(a.labels, [&](char label) { return has(b.labels, label) && !has(wanted, label); });
    const auto matrices = [&](const Term& term, const Labels& rows) {
      const Shape shape = joined({shape_of(batch), {product(shape_of(rows)), product(shape_of(inner))}});
      return reshaped(graph_, arranged(term, batch + rows + inner), shape);
    };
    const Labels rows = those(a.labels, [&](char label) { return !has(b.labels, label) && has(wanted, label); });
    const Labels columns = those(b.labels, [&](char label) { return !has(a.labels, label) && has(wanted, label); });
    Value* result = ops::matmul(graph_, matrices(a, rows), matrices(b, columns), nullptr, /*transpose_b=*/true);
    const Labels labels = batch + rows + columns;
    return {reshaped(graph_, result, shape_of(labels)), labels};
  }

  Graph& graph_;
  std::vector<Term> terms_;
  Labels output_;
  std::map<char, Expr> sizes_;
};

}  // namespace

Value* einsum(Graph& graph, std::string equation, std::span<Value* const> inputs) {
  require_one_type(inputs);
  return Contraction(graph, std::move(equation), inputs).lower();
}

}  // namespace eaves::formats
