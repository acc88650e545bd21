#include "api/calibration/calibrator.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "api/calibration/observer.h"
#include "api/calibration/requests.h"
#include "api/engine_state.h"
#include "base/elements.h"
#include "base/fail.h"
#include "builder/quantization/layers.h"

namespace eaves::api {
namespace {

constexpr size_t kMostKept = 64;
constexpr size_t kMostHeldOut = 32;
constexpr size_t kMostBytesDrawn = size_t{128} << 20;
/// One sample in this many may be held out.
constexpr int64_t kHeldOutPeriod = 4;

/// An even random draw of bounded size from a stream of unknown length.
class Reservoir {
 public:
  explicit Reservoir(size_t capacity) : capacity_(capacity) {}

  /// Returns the sample that has no place: this one, or the one that it displaces.
  std::optional<Sample> offer(Sample sample) {
    if (offered_++ == 0) {
      size_t bytes = 1;
      for (const auto& [name, tensor] : sample.inputs) bytes += tensor.byte_size();
      capacity_ = std::clamp<size_t>(kMostBytesDrawn / bytes, 1, capacity_);
    }
    const size_t place = samples_.size() < capacity_ ? samples_.size() : random_() % offered_;
    if (place >= capacity_) return sample;
    for (auto& [name, tensor] : sample.inputs) tensor = tensor.clone();  // The caller may reuse its memory.
    if (place < samples_.size()) return std::exchange(samples_[place], std::move(sample));
    samples_.push_back(std::move(sample));
    return std::nullopt;
  }

  Requests as_requests(const Study& study) const {
    Requests requests;
    Batcher batcher(study, [&](const Sample& request) { requests.inputs.push_back(request.inputs); });
    for (const Sample& sample : samples_) batcher.add(sample);
    batcher.flush();
    requests.samples = batcher.rows();
    return requests;
  }

 private:
  size_t capacity_;
  size_t offered_ = 0;
  std::vector<Sample> samples_;
  std::mt19937_64 random_{1};  // NOLINT(bugprone-random-generator-seed): builds must repeat.
};

std::map<std::string, double> weight_sizes(const Graph& graph) {
  constexpr int64_t kMostElements = 1 << 16;
  std::map<std::string, double> sizes;
  for (const Node* node : graph.nodes()) {
    for (const Value* input : node->inputs) {
      if (!input->constant || input->name.empty() || input->rank() < 2 || !is_float(input->dtype())) continue;
      std::vector<float> first(std::min(input->constant->element_count(), kMostElements));
      read_floats(*input->constant, 0, first);
      double squares = 0;
      for (const double weight : first) squares += weight * weight;
      if (const double size = std::sqrt(squares / static_cast<double>(first.size())); std::isfinite(size))
        sizes[input->name] = size;
    }
  }
  return sizes;
}

class Calibrator {
 public:
  explicit Calibrator(const Study& study) : study_(study) {}

  void observe(const Sample& request) {
    try {
      observer_for(request.inputs).observe(request.inputs);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::BadInput) throw;
      fail(error.kind(), "on {}: {}", request.name, error.what());
    }
  }

  Scales finish(int64_t samples) const {
    Scales scales = observations_.to_scales(study_.options.calibration);
    scales.weights = weight_sizes(study_.network->graph);
    scales.samples = samples;
    return scales;
  }

 private:
  Observer& observer_for(const NamedTensors& request) {
    if (study_.network->is_deferred()) {
      // Only a run finds the graph for a request.
      if (!pilot_) pilot_ = study_.build(study_.rough_recipe(Precision::Auto));
      pilot_->run(request);
      if (auto latest = Engine::State::of(*pilot_).variants->latest(); std::exchange(variant_, latest) != latest)
        observer_.reset();
    }
    if (observer_) return *observer_;
    const Graph& graph = (variant_ ? variant_->store->network() : *study_.network).graph;
    std::vector<Dims> shapes;
    for (const Value* input : graph.inputs()) shapes.push_back(request.at(input->name).shape());
    return observer_.emplace(study_, graph, Signature(graph).bind(shapes), observations_);
  }

  const Study& study_;
  Observations observations_;
  std::optional<Engine> pilot_;
  std::shared_ptr<const Variant> variant_;
  std::optional<Observer> observer_;
};

/// Such as "'a', 'b', 'c' and 7 more".
std::string name_some(std::span<const std::string> names) {
  const size_t shown = std::min<size_t>(names.size(), 3);
  return text("'{}'", join(names.first(shown), "', '")) +
         (shown < names.size() ? text(" and {} more", names.size() - shown) : "");
}

void check_weights(const Scales& scales, const Graph& graph) {
  for (const auto& [name, size] : weight_sizes(graph)) {
    const auto measured = scales.weights.find(name);
    require(measured == scales.weights.end() || std::abs(measured->second - size) <= 1e-5 * size,
            "the scales are from another model, whose weights '{}' differ from this one's; calibrate this one", name);
  }
}

}  // namespace

Findings read_samples(const Study& study) {
  const BuildOptions& options = study.options;
  const Reporter reporter(options.log, options.progress);
  Calibrator calibrator(study);
  Batcher batcher(study, std::bind_front(&Calibrator::observe, &calibrator));
  Reservoir kept(kMostKept);
  Reservoir held_out(kMostHeldOut);

  int64_t index = 0;
  for (; std::optional<Sample> sample = options.samples.at(index); ++index) {
    if (sample->name.empty()) sample->name = text("sample {}", index);
    sample = batcher.checked(*sample);
    if (options.max_error && index % kHeldOutPeriod == 1) sample = held_out.offer(*sample);
    if (sample && options.max_error) kept.offer(*sample);
    if (sample && options.scales == nullptr) batcher.add(*sample);
    reporter.progress("calibrating", index + 1, std::max(options.samples.count, index + 1));
  }
  batcher.flush();
  require(index > 0, "the calibration data holds no sample; give some, such as 100 typical inputs");
  require(index > 1 || !options.max_error,
          "an error budget needs at least 2 samples, so that one can be held out, and the data has 1; give more, and "
          "not as a single batch");
  return {options.scales ? options.scales : std::make_shared<const Scales>(calibrator.finish(batcher.rows())),
          kept.as_requests(study), held_out.as_requests(study)};
}

void check_scales(const Scales& scales, const Network& network, const Reporter& reporter) {
  for (const auto& [name, range] : scales.tensors)
    require(std::isfinite(range.low + range.high + range.peak) && range.low <= range.high,
            "the scales give tensor '{}' the range {} to {}; give finite ends, the lower first", name, range.low,
            range.high);
  check_weights(scales, network.graph);

  Graph graph = network.graph.clone();
  std::set<std::string> known;
  for (const Node* node : graph.nodes())
    for (const Value* input : node->inputs) known.insert({input->name, input->name + ":0"});
  builder::prepare_layers(graph);
  std::vector<std::string> lacking;
  size_t covered = 0;
  for (const Node* node : graph.nodes()) {
    if (!builder::is_quantizable(*node)) continue;
    const std::vector<std::string> names = builder::names_of(*node->inputs[0]);
    if (builder::range_of(*node->inputs[0], scales) != nullptr)
      ++covered;
    else if (!names.empty() && std::ranges::count(lacking, names.back()) == 0)
      lacking.push_back(names.back());
  }
  if (lacking.empty()) return;

  std::vector<std::string> foreign;
  for (const auto& [name, range] : scales.tensors)
    if (!known.contains(name)) foreign.push_back(name);
  const bool is_foreign = 2 * foreign.size() >= scales.tensors.size() && covered <= lacking.size();
  require(covered > 0 && !is_foreign,
          "the scales are from another model: they lack this one's {}{}; calibrate this one", name_some(lacking),
          foreign.empty() ? "" : ", and it lacks their " + name_some(foreign));
  reporter.warn(text("the scales lack {}, whose readers cannot take 8 bits", name_some(lacking)));
}

}  // namespace eaves::api
