#include "cli/classes.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/elements.h"
#include "base/fail.h"
#include "base/file.h"
#include "base/text_files.h"
#include "cli/console.h"
#include "cli/words.h"

namespace eaves::cli {
namespace {

/// The number of classes in scores of shape [classes] or [batch, classes], with any further axes of size 1; else 0.
int64_t class_count(const Dims& shape) {
  if (shape.empty()) return 0;
  const Dims sample(shape.begin() + (shape.size() > 1 ? 1 : 0), shape.end());
  return std::ranges::max(sample) == element_count(sample) ? element_count(sample) : 0;
}

/// Scores that are probabilities already stay as they are; others go through a softmax.
std::vector<double> probabilities_of(std::span<const double> scores) {
  std::vector<double> shares(scores.begin(), scores.end());
  const auto sum = [&] { return std::accumulate(shares.begin(), shares.end(), 0.0); };
  const auto [least, most] = std::ranges::minmax(scores);
  if (least >= 0 && std::abs(sum() - 1) < 0.01) return shares;
  for (double& share : shares) share = std::exp(share - most);
  const double total = sum();
  for (double& share : shares) share /= total;
  return shares;
}

void print_sample(std::span<const double> scores, size_t count, const std::vector<std::string>& labels) {
  require(std::ranges::none_of(scores, [](double score) { return std::isnan(score); }),
          "the scores hold NaN, so no class is best; check the input, or try --precision fp32");
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](size_t a, size_t b) { return scores[a] > scores[b]; });
  order.resize(std::min(count, order.size()));

  const std::vector<double> probabilities = probabilities_of(scores);
  std::vector<std::vector<std::string>> rows = {{"class", "score", "probability", labels.empty() ? "" : "label"}};
  for (const size_t index : order)
    rows.push_back({text("{}", index), text("{:.4f}", scores[index]), text("{:.1f}%", 100 * probabilities[index]),
                    labels.empty() ? "" : labels[index]});
  print("{}", format_table(">>><", rows));
}

}  // namespace

std::vector<std::string> read_labels(const std::string& path) {
  const SharedBytes file = map_file(path);
  const std::string_view content =
      without_byte_order_mark({reinterpret_cast<const char*>(file.bytes.data()), file.bytes.size()});
  require(content.find('\0') == std::string_view::npos, "'{}' is not UTF-8 text; --labels takes one label a line",
          path);

  std::vector<std::string> labels;
  for (const std::string_view line : split(content, '\n')) labels.emplace_back(trim(line));
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  require(!labels.empty(), "'{}' is empty; --labels takes one label a line", path);
  return labels;
}

void print_best_classes(const Engine& engine, const NamedTensors& outputs, int count,
                        const std::vector<std::string>& lines) {
  std::vector<std::string> names;
  for (const TensorInfo& output : engine.outputs())
    if (outputs.contains(output.name) && class_count(outputs.at(output.name).shape()) > 1) names.push_back(output.name);
  require(!names.empty(), "--top needs scores of shape [batch, classes], but {}; save the outputs with -o instead",
          join(outputs, ", ", [](const auto& output) {
            return text("'{}' has the shape {}", output.first, to_string(output.second.shape()));
          }));

  for (const std::string& name : names) {
    const size_t classes = class_count(outputs.at(name).shape());
    // A blank line is a class without a name only if the count says so.
    std::vector<std::string> labels = lines;
    if (labels.size() != classes) std::erase(labels, "");
    require(labels.empty() || labels.size() == classes,
            "--labels has {} lines, but output '{}' has {} classes; give one line for each, in the network's order",
            lines.size(), name, classes);
    const std::vector<double> scores = reals_of(outputs.at(name));
    for (size_t first = 0; first < scores.size(); first += classes) {
      if (names.size() > 1 || scores.size() > classes) print("{}, sample {}", name, first / classes);
      print_sample(std::span(scores).subspan(first, classes), count, labels);
    }
  }
}

}  // namespace eaves::cli
