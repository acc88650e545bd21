#include "builder/draft/precision_rules.h"

#include <algorithm>
#include <ranges>

#include "eaves/scales.h"

namespace eaves::builder {

bool matches(std::string_view pattern, std::string_view name) {
  size_t next = 0;
  // On a mismatch, the last star takes one character more.
  std::optional<size_t> after_star;
  size_t star_end = 0;
  for (size_t at = 0; at < name.size();) {
    if (next < pattern.size() && pattern[next] == '*') {
      after_star = ++next;
      star_end = at;
    } else if (next < pattern.size() && (pattern[next] == '?' || pattern[next] == name[at])) {
      ++next;
      ++at;
    } else if (after_star) {
      next = *after_star;
      at = ++star_end;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', next) == std::string_view::npos;
}

PrecisionRules::PrecisionRules(const PlanOptions& options) : options_(options) {
  if (options.budget == nullptr) return;
  for (const ErrorBudget::Layer& layer : options.budget->layers) budgeted_.emplace(layer.name, layer.precision);
}

std::optional<Precision> PrecisionRules::demanded_of(const Node& node) const {
  for (const LayerPrecision& rule : std::views::reverse(options_.layer_precisions))
    if (std::ranges::any_of(node.sources, [&](const auto& source) { return matches(rule.pattern, source->name); }))
      return rule.precision;
  return std::nullopt;
}

Precision PrecisionRules::of(const Node& node) const {
  if (const std::optional<Precision> demanded = demanded_of(node)) return *demanded;
  if (options_.budget == nullptr) return options_.precision;
  if (node.has(Trait::Contraction))
    for (const auto& source : node.sources)
      if (const auto layer = budgeted_.find(source->name); layer != budgeted_.end()) return layer->second;
  return options_.budget->rest;
}

bool PrecisionRules::allows_eight_bits() const {
  return is_eight_bit(options_.precision) ||
         std::ranges::any_of(options_.layer_precisions, is_eight_bit, &LayerPrecision::precision);
}

}  // namespace eaves::builder
