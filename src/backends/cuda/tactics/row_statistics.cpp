#include "backends/cuda/tactics/row_statistics.h"

#include <algorithm>

#include "ops/reduce.h"

namespace eaves::cuda {
namespace {

using ops::Reduction;

bool is_statistic(const Node& node) {
  if (!node.is(ops::kReduce) || !is_float(node.output()->dtype()) || node.output()->dtype() == DType::Float64)
    return false;
  return ops::reduction_of(node) != Reduction::Product && ops::reduction_of(node) != Reduction::Min;
}

/// Whether a node stays within the rows that `first` reduces.
bool keeps_to_rows(const Node& node, const Node& first) {
  const Shape& whole = first.inputs[0]->shape();
  if (node.has(Trait::Elementwise))
    return node.output()->shape() == whole || node.output()->shape() == first.output()->shape();
  return is_statistic(node) && node.inputs[0]->shape() == whole && ops::axes_of(node) == ops::axes_of(first);
}

}  // namespace

std::vector<Match> normalizations_from(const Node& anchor, const Site& site) {
  if (!site.is_open(&anchor) || !is_statistic(anchor) ||
      product(anchor.inputs[0]->shape())->range.max >= int64_t{1} << 30)
    return {};
  std::vector<Match> matches = closures_of(anchor, site, [&](const Node& node) { return keeps_to_rows(node, anchor); });
  std::erase_if(matches, [&](const Match& match) { return match.outputs[0]->shape() != anchor.inputs[0]->shape(); });
  return matches;
}

RowStatistics::RowStatistics(const Match& match, Parameters& parameters) : statistics_(match.nodes) {
  std::erase_if(statistics_, [](const Node* node) { return !node->is(ops::kReduce); });
  const std::vector<Expr> totals = parameters.add_array("totals", DType::Float32, std::ssize(statistics_));
  Expr terms = 1;
  for (const int64_t axis : ops::axes_of(*statistics_[0])) terms = terms * statistics_[0]->inputs[0]->shape()[axis];
  for (size_t i = 0; i < totals.size(); ++i)
    results_[statistics_[i]] =
        ops::reduction_of(*statistics_[i]) == Reduction::Mean ? totals[i] / cast(DType::Float32, terms) : totals[i];
}

void RowStatistics::declare(KernelWriter& writer, Parameters parameters, const Index& index,
                            const KernelWriter::Results& known) const {
  // The kernel unrolls its passes, so that each keeps only its own side of these choices.
  const Expr pass = parameters.add("pass", std::ssize(statistics_));
  Expr term = Expr::real(DType::Float32, 0);
  int64_t maxima = 0;
  for (size_t i = 0; i < statistics_.size(); ++i) {
    const Node& statistic = *statistics_[i];
    term = select(equal(pass, i), cast(DType::Float32, writer.element_given(known, *statistic.inputs[0], index)), term);
    maxima |= int64_t{ops::reduction_of(statistic) == Reduction::Max} << i;
  }
  writer.constants({{"kPasses", std::ssize(statistics_)}, {"kMaxima", maxima}});
  writer.reader("term", parameters, term);
}

}  // namespace eaves::cuda
