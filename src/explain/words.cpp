#include "explain/words.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace eaves {
namespace explain {
namespace {

/// Three significant digits, with the word for the power of 1000 that they count.
std::string scaled(double value, std::span<const std::string_view> units) {
  size_t unit = 0;
  for (; value >= 999.5 && unit + 1 < units.size(); ++unit) value /= 1000;
  return text("{:.{}f} {}", value, value >= 99.95 || value == 0 ? 0 : value >= 9.995 ? 1 : 2, units[unit]);
}

}  // namespace

std::string duration(double us) { return scaled(us, std::array<std::string_view, 3>{"µs", "ms", "s"}); }

std::string amount(double value, std::string_view unit) {
  if (value < 999.5) return text("{:.0f} {}", value, unit);
  return scaled(value, std::array<std::string_view, 6>{"", "k", "M", "G", "T", "P"}).append(unit);
}

std::string many(double value) {
  if (value < 99'950) return grouped(std::llround(value));
  return scaled(value, std::array<std::string_view, 4>{"", "thousand", "million", "billion"});
}

std::string grouped(int64_t count) {
  return count < 1000 ? text("{}", count) : text("{},{:03}", grouped(count / 1000), count % 1000);
}

std::string counted(int64_t count, std::string_view noun) {
  return text("{} {}{}", grouped(count), noun, count == 1 ? "" : noun.ends_with("ch") ? "es" : "s");
}

std::string percent(double part, double whole) {
  const double share = whole > 0 ? 100 * part / whole : 0;
  return text("{:.{}f}%", share, share > 0 && share < 0.95 ? 1 : 0);
}

std::string times(double ratio) { return ratio < 9.95 ? text("{:.1f} times", ratio) : many(ratio) + " times"; }

std::string listed(const std::vector<std::string>& items) {
  if (items.size() < 2) return join(items, "");
  return text("{} and {}", join(std::span(items).first(items.size() - 1), ", "), items.back());
}

std::string spelled(const Dims& shape) { return shape.empty() ? "scalar" : join(shape, "x"); }

std::string_view phrase_for(Bound bound) {
  return bound == Bound::Parallelism ? "too little parallel work"
         : bound == Bound::Host      ? "the host"
         : bound == Bound::Transfer  ? "transfers"
                                     : to_string(bound);
}

std::string label_of(Precision precision) {
  std::string label(to_string(precision));
  if (precision == Precision::Auto) return "the model's own types";
  std::ranges::transform(label, label.begin(), [](char letter) { return static_cast<char>(std::toupper(letter)); });
  return label;
}

}  // namespace explain

std::string_view to_string(Bound bound) {
  return std::array{"arithmetic", "memory", "launches", "parallelism", "host", "transfer"}.at(
      static_cast<size_t>(bound));
}

std::string_view to_string(Phase phase) {
  return std::array{"before", "network", "after"}.at(static_cast<size_t>(phase));
}

std::string_view to_string(Fate fate) {
  return std::array{"kernel", "fused", "folded", "free", "dropped", "host", "input"}.at(static_cast<size_t>(fate));
}

}  // namespace eaves
