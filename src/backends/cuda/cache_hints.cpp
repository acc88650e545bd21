#include "backends/cuda/cache_hints.h"

#include "backends/cuda/launch.h"
#include "base/elements.h"

namespace eaves::cuda {
namespace {

/// Of the cache, how much may pass through between a prefetch and its use. Each half of it keeps its own copy.
constexpr double kWindowShare = 0.5;
/// Of the memory's speed, how much a step may spend on others.
constexpr double kSpareShare = 0.7;
/// By then, what a step wrote has left the cache in any order.
constexpr size_t kMostStepsApart = 4;
constexpr int64_t kGranule = 128;

/// Each step's weights, but empty where an earlier step has just read them.
std::vector<Prefetch> weights_of(std::span<const Step> steps) {
  std::vector<Prefetch> weights(steps.size());
  std::set<int> seen;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (!Launch::is_in(steps[i].parameters)) continue;
    const int64_t slot = Launch::from(steps[i].parameters).weights;
    if (slot < 0 || !seen.insert(steps[i].inputs[slot].buffer).second) continue;
    const View& view = steps[i].inputs[slot];
    weights[i] = {view.buffer, 0, byte_size(view.dtype, product(view.shape).value()) / kGranule * kGranule};
  }
  return weights;
}

void plan_prefetches(std::span<const Step> steps, const Gpu& gpu, double window, std::span<CacheHints> hints) {
  std::vector<Prefetch> missing = weights_of(steps);
  for (size_t i = 0; i < steps.size(); ++i) {
    double spare = kSpareShare * gpu.memory_bytes_per_us * steps[i].time_us - static_cast<double>(missing[i].bytes);
    double room = window - steps[i].bytes;
    size_t count = 0;
    for (size_t later = i + 1; later < steps.size() && room > 0 && count < hints[i].prefetches.size();
         room -= steps[later++].bytes) {
      Prefetch& rest = missing[later];
      const auto most = static_cast<int64_t>(std::min(spare, room - static_cast<double>(rest.offset)));
      const int64_t bytes = std::min(rest.bytes, most / kGranule * kGranule);
      if (bytes <= 0) continue;
      hints[i].prefetches.at(count++) = {rest.buffer, rest.offset, bytes};
      rest.offset += bytes;
      rest.bytes -= bytes;
      spare -= static_cast<double>(bytes);
    }
  }
}

/// Of the steps that have just written what `reader` reads, the one with the most traffic.
std::optional<size_t> main_producer(std::span<const Step> steps, size_t reader) {
  std::optional<size_t> found;
  for (const View& input : steps[reader].inputs) {
    for (size_t writer = reader; writer-- > 0 && reader - writer <= kMostStepsApart;) {
      if (std::ranges::count(steps[writer].outputs, input.buffer, &View::buffer) == 0) continue;
      if (!found || steps[writer].bytes > steps[*found].bytes) found = writer;
      break;
    }
  }
  return found;
}

}  // namespace

std::vector<CacheHints> plan_cache_hints(std::span<const Step> steps, const Gpu& gpu) {
  std::vector<CacheHints> hints(steps.size());
  const double window = kWindowShare * static_cast<double>(gpu.cache_bytes);
  double traffic = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    traffic += steps[i].bytes;
    const std::optional<size_t> producer = main_producer(steps, i);
    if (producer && steps[*producer].bytes > window && Launch::is_in(steps[i].parameters) &&
        Launch::from(steps[i].parameters).can_reverse != 0)
      hints[i].backwards = !hints[*producer].backwards;
  }
  if (traffic > window && gpu.has_dependent_launch()) plan_prefetches(steps, gpu, window, hints);
  return hints;
}

}  // namespace eaves::cuda
