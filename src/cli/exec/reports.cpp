#include "cli/exec/reports.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/elements.h"
#include "cli/exec/log.h"

namespace eaves::cli::exec {
namespace {

/// One quantity of some queries, in rising order.
class Series {
 public:
  template <class Measure>
  Series(std::span<const Query> queries, const Measure& measure) {
    for (const Query& query : queries) values_.push_back(std::invoke(measure, query));
    std::ranges::sort(values_);
  }
  Series(std::span<const Query> queries, Interval Query::* part)
      : Series(queries, [part](const Query& query) { return (query.*part).length(); }) {}

  double sum() const { return std::reduce(values_.begin(), values_.end()); }
  double mean() const { return sum() / static_cast<double>(values_.size()); }

  std::string describe(std::span<const double> percentiles) const {
    const size_t count = values_.size();
    std::string line = text("min = {:g} ms, max = {:g} ms, mean = {:g} ms, median = {:g} ms", values_.front(),
                            values_.back(), mean(), (values_[(count - 1) / 2] + values_[count / 2]) / 2);
    for (const double percentile : percentiles) {
      const auto rank = static_cast<size_t>(std::ceil(percentile * static_cast<double>(count) / 100));
      line += text(", percentile({:g}%) = {:g} ms", percentile, values_[std::max<size_t>(rank, 1) - 1]);
    }
    return line;
  }

 private:
  std::vector<double> values_;
};

void print_averages(std::span<const Query> queries, size_t count) {
  inform("=== Trace details ===\nTrace averages of {} runs:", count);
  for (; queries.size() >= count; queries = queries.subspan(count)) {
    const std::span group = queries.first(count);
    inform("Average on {} runs - GPU latency: {:g} ms - Host latency: {:g} ms (enqueue {:g} ms)", count,
           Series(group, &Query::compute).mean(), Series(group, &Query::latency).mean(),
           Series(group, &Query::enqueue).mean());
  }
}

}  // namespace

void print_summary(const Trace& trace, const Reporting& reporting) {
  const std::vector<Query>& queries = trace.queries;
  const double end = std::ranges::max(queries, {}, [](const Query& query) { return query.to_host.end; }).to_host.end;
  const double seconds = 1e-3 * (end - queries.front().to_device.start);
  inform("Warmup completed {} queries over {:.0f} ms", trace.warm_up_queries, queries.front().enqueue.start);
  inform("Timing trace has {} queries over {:g} s\n", queries.size(), seconds);
  print_averages(queries, reporting.runs_in_average);

  inform("\n=== Performance summary ===");
  inform("Throughput: {:g} qps", static_cast<double>(queries.size()) / seconds);
  inform("Latency: {}", Series(queries, &Query::latency).describe(reporting.percentiles));
  for (const auto& [label, part] :
       {std::pair("Enqueue Time", &Query::enqueue), std::pair("H2D Latency", &Query::to_device),
        std::pair("GPU Compute Time", &Query::compute), std::pair("D2H Latency", &Query::to_host)})
    inform("{}: {}", label, Series(queries, part).describe(reporting.percentiles));
  inform("Total Host Walltime: {:g} s", seconds);
  inform("Total GPU Compute Time: {:g} s", 1e-3 * Series(queries, &Query::compute).sum());
  inform("A query is a whole batch. `eaves explain` says what bounds these times.");
}

std::string layer_name(const std::vector<std::string>& source_nodes, std::string_view tactic) {
  return source_nodes.empty() ? std::string(tactic) : join(source_nodes, " + ");
}

std::vector<std::string> values_of(const Tensor& tensor) {
  std::vector<std::string> values;
  if (!is_float(tensor.dtype())) {
    for (const int64_t value : integers_of(tensor))
      values.push_back(tensor.dtype() == DType::UInt64 ? text("{}", static_cast<uint64_t>(value)) : text("{}", value));
    return values;
  }
  for (const double value : reals_of(tensor))
    values.push_back(tensor.dtype() == DType::Float64 ? text("{}", value) : text("{}", static_cast<float>(value)));
  return values;
}

void print_outputs(const Engine& engine, const NamedTensors& outputs) {
  inform("Output Tensors:");
  for (const TensorInfo& output : engine.outputs()) {
    const Tensor& tensor = outputs.at(output.name);
    inform("{}: ({})\n{}", output.name, join(tensor.shape(), "x"), join(values_of(tensor), " "));
  }
}

void print_profile(const Explanation& explanation) {
  double total_us = 0;
  for (const ExplainedStep& step : explanation.steps) total_us += step.time_us;
  const auto print_row = [&](double time_us, std::string_view name) {
    inform("{0:11.4f} {0:12.4f} {0:12.4f} {1:9.1f}   {2}", 1e-3 * time_us, total_us > 0 ? 100 * time_us / total_us : 0,
           name);
  };
  inform("\n=== Profile (1 iterations ) ===");
  inform("{:>11} {:>12} {:>12} {:>9}   Layer", "Time(ms)", "Avg.(ms)", "Median(ms)", "Time(%)");
  for (const ExplainedStep& step : explanation.steps)
    print_row(step.time_us, layer_name(step.source_nodes, step.tactic));
  print_row(total_us, "Total");
}

}  // namespace eaves::cli::exec
