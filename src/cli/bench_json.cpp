#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/bench_report.h"

namespace eaves::cli {
namespace {

using Json = nlohmann::ordered_json;

double rounded(double value) { return std::round(value * 1e4) / 1e4; }

Json json_of(const Latencies& latencies) {
  return {{"runs", latencies.runs},
          {"min_us", rounded(latencies.min)},
          {"median_us", rounded(latencies.median)},
          {"p90_us", rounded(latencies.p90)},
          {"p99_us", rounded(latencies.p99)},
          {"max_us", rounded(latencies.max)},
          {"requests_per_s", rounded(latencies.requests_per_s)}};
}

}  // namespace

std::string to_json(const BenchReport& report) {
  Json json = {{"device", report.device},
               {"device_name", report.device_name},
               {"precision", to_string(report.precision)},
               {"inputs", Json::array()},
               {"streams", report.streams},
               {"median_us", rounded(report.timings.on_device.median)},
               {"back_to_back_us", rounded(report.timings.back_to_back_us)},
               {"back_to_back_rounds", report.timings.rounds},
               {"requests_per_s", rounded(1e6 / report.timings.back_to_back_us)},
               {"on_device", json_of(report.timings.on_device)},
               {"with_transfers", json_of(report.timings.with_transfers)},
               {"launches", report.plan.launches},
               {"weight_bytes", report.plan.weight_bytes},
               {"activation_bytes", report.plan.activation_bytes},
               {"build_s", rounded(report.build_s)}};
  if (!report.mixed.empty())
    json["mixed"] = {{"first_pass_us", rounded(report.timings.first_pass_us)}, {"shapes", report.mixed}};
  if (report.first_load_s) json["first_load_s"] = rounded(*report.first_load_s);
  if (report.load_s) json["load_s"] = rounded(*report.load_s);
  for (const BenchReport::Input& input : report.inputs)
    json["inputs"].push_back({{"name", input.name},
                              {"dtype", to_string(input.dtype)},
                              {"shape", input.shape},
                              {"generated", input.generated}});
  // A model's names need not be valid UTF-8.
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace eaves::cli
