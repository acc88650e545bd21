#include "explain/advice.h"

#include <algorithm>

#include "explain/command.h"
#include "explain/cut.h"
#include "explain/forecast.h"
#include "explain/words.h"
#include "ops/nonce.h"

namespace eaves::explain {
namespace {

/// Shares of the request's time. A forecast of less is within its own error, and a measured part is not worth a line.
constexpr double kLeastByPrecision = 0.18;
constexpr double kLeastByBatch = 0.25;
constexpr double kLeastMeasured = 0.04;
/// The share that layers must have for a faster type to be worth naming without a forecast.
constexpr double kLeastInLayers = 0.5;

class Adviser {
 public:
  Adviser(const Subject& subject, const Census& census, const Ledger& ledger, const Explanation& figures)
      : subject_(subject), census_(census), ledger_(ledger), figures_(figures), command_(subject) {}

  std::vector<Advice> run() const {
    std::vector<Advice> all;
    for (const auto rule :
         {&Adviser::on_device, &Adviser::on_precision, &Adviser::on_eight_bits, &Adviser::on_batch, &Adviser::on_cut,
          &Adviser::on_transfers, &Adviser::on_host, &Adviser::on_shape, &Adviser::on_effort})
      if (std::optional<Advice> advice = (this->*rule)()) all.push_back(std::move(*advice));
    std::ranges::stable_sort(all, std::greater(), &Advice::saves_us);
    return all;
  }

 private:
  double share_of(double us) const { return us / figures_.time_us; }

  std::optional<Advice> on_device() const {
    if (subject_.machine().backend != "reference") return std::nullopt;
    Command command = command_;
    command.options.device = "auto";
    return Advice{
        "device",
        "Run it on a GPU or the CPU. The reference is an interpreter for checking results, and is slow on purpose.",
        command.line()};
  }

  std::optional<Advice> on_precision() const {
    if (!subject_.is_on_gpu() || figures_.precision >= Precision::Fp16 || figures_.limits.fp16_flops_per_s == 0)
      return std::nullopt;
    const double saves_us = saving_by_fp16_us(ledger_, figures_.limits);
    if (share_of(saves_us) < kLeastByPrecision) return std::nullopt;
    Command command = command_;
    command.options.precision = Precision::Fp16;
    return Advice{"precision",
                  text("Use FP16, for about {} a request. It halves the data and speeds up the arithmetic, and moves "
                       "results by a few parts in a thousand.",
                       duration(figures_.time_us - saves_us)),
                  command.line(), saves_us};
  }

  /// A CPU has no FP16, so its fast type is INT8. What that gains depends on the layers' shapes, and is not forecast.
  std::optional<Advice> on_eight_bits() const {
    const Limits& limits = figures_.limits;
    if (subject_.machine().backend != "cpu" || figures_.precision >= Precision::Int8 || subject_.options.max_error ||
        limits.int8_flops_per_s <= limits.fp32_flops_per_s)
      return std::nullopt;
    double layers_us = 0;
    for (const ExplainedStep& step : ledger_.steps)
      if (step.bound == Bound::Arithmetic && step.own_flops > 0 && step.weight_bytes > 0 &&
          step.precision < Precision::Int8)
        layers_us += step.time_us;
    if (share_of(layers_us) < kLeastInLayers) return std::nullopt;
    Command command = command_;
    command.options.precision = Precision::Int8;
    if (command.sample_flags.empty()) command.sample_flags = {"--calibrate", "random"};
    return Advice{"precision",
                  text("Use INT8, which this processor multiplies up to {:.1f} times as fast as float32. It costs some "
                       "accuracy, so calibrate on real samples, and let --max-error bound the loss.",
                       limits.int8_flops_per_s / limits.fp32_flops_per_s),
                  command.line()};
  }

  std::optional<Advice> on_batch() const {
    constexpr int64_t kFactor = 8;
    if (!subject_.is_on_gpu()) return std::nullopt;
    const double saves_us = saving_by_batch_us(ledger_, figures_.limits, kFactor);
    if (share_of(saves_us) < kLeastByBatch) return std::nullopt;
    const std::optional<int64_t> batch = command_.batch();
    if (!batch)
      return Advice{
          "batch",
          "Export the model with a free batch size, and run several samples at once. One leaves much of the GPU idle."};
    Command command = command_;
    command.set_batch(*batch * kFactor);
    const std::string lead = text("If throughput matters more than latency, run {} samples at once", *batch * kFactor);
    // A step that is far from its floor with many samples may just have a slow kernel, which more do not mend.
    if (*batch > 1) return Advice{"batch", lead + ". This batch may still leave part of the GPU idle.", command.line()};
    return Advice{"batch",
                  text("{}: each then costs about {} instead of {}.", lead, duration(figures_.time_us - saves_us),
                       duration(figures_.time_us)),
                  command.line(), saves_us};
  }

  std::optional<Advice> on_cut() const {
    const std::optional<Cut> cut = cut_after_network(subject_.network->graph);
    if (!cut) return std::nullopt;
    double saves_us = 0;
    bool suppresses = false;
    bool waits = false;
    for (const ExplainedStep& step : ledger_.steps) {
      if (step.phase != Phase::After || cut->kept_nodes.contains(step.name)) continue;
      saves_us += step.time_us;
      waits = waits || step.bound == Bound::Host;
      suppresses = suppresses || std::ranges::any_of(step.source_nodes, [&](const std::string& name) {
                     return census_.find(name) != nullptr && census_.find(name)->suppresses;
                   });
    }
    if (!(suppresses || waits) || share_of(saves_us) < kLeastMeasured) return std::nullopt;
    Command command = command_;
    command.options.outputs = cut->tensors;
    return Advice{"cut",
                  text("If you can do {} elsewhere, cut the model where the network ends. With the same tensors after "
                       "--to, `eaves extract` writes that part as a file.",
                       suppresses ? "box decoding and non-maximum suppression" : "the post-processing"),
                  command.line(), saves_us};
  }

  std::optional<Advice> on_transfers() const {
    const double saves_us = figures_.with_transfers_us - figures_.time_us;
    if (share_of(saves_us) < kLeastMeasured) return std::nullopt;
    return Advice{"transfers",
                  text("If you pass arrays from the host, a request takes {} and not {}. Keep inputs and outputs on "
                       "the GPU, and enqueue requests without waiting for each.",
                       duration(figures_.with_transfers_us), duration(figures_.time_us)),
                  "", saves_us};
  }

  std::optional<Advice> on_host() const {
    constexpr size_t kMostNamed = 3;
    std::vector<const ExplainedStep*> waits;
    double waiting_us = 0;
    for (const ExplainedStep& step : ledger_.steps) {
      if (step.bound == Bound::Host || step.bound == Bound::Transfer) waiting_us += step.time_us;
      if (step.bound == Bound::Host && !step.source_nodes.empty()) waits.push_back(&step);
    }
    if (waits.empty() || share_of(waiting_us) < kLeastMeasured) return std::nullopt;
    std::ranges::stable_sort(waits, std::greater(), &ExplainedStep::time_us);
    std::vector<std::string> names;
    for (const ExplainedStep* step : std::span(waits).first(std::min(waits.size(), kMostNamed)))
      names.push_back(text("'{}' ({})", step->name, step->operators));
    if (waits.size() > kMostNamed) names.push_back(text("{} more", waits.size() - kMostNamed));
    return Advice{"host", text("Export the model without {}, or with other operators in their place. The host's part "
                               "and the waits for it take {}.",
                               listed(names), duration(waiting_us))};
  }

  std::optional<Advice> on_shape() const {
    for (const SizeSymbol& symbol : subject_.stages.front()->symbols) {
      if (symbol.name == ops::kNonce) continue;
      const auto size = subject_.sizes.find(symbol.name);
      if (size == subject_.sizes.end() || size->second == symbol.opt ||
          (size->second < 2 * symbol.opt && symbol.opt < 2 * size->second))
        continue;
      return Advice{
          "shape",
          text("The engine is tuned for {}={}, and this request has {}. If such requests are usual, tune for them.",
               symbol.name, symbol.opt, size->second),
          command_.line()};
    }
    return std::nullopt;
  }

  std::optional<Advice> on_effort() const {
    const int usual = BuildOptions().effort;
    const bool is_checked = subject_.stages.front()->checked;
    if (!figures_.is_measured || subject_.machine().backend == "reference" ||
        (is_checked && subject_.options.effort >= usual))
      return std::nullopt;
    Command command = command_;
    command.options.effort = usual;
    command.options.target.clear();
    return Advice{"effort",
                  "Let the builder time more kernels on this machine. This engine's were chosen mostly by estimate.",
                  command.line()};
  }

  const Subject& subject_;
  const Census& census_;
  const Ledger& ledger_;
  const Explanation& figures_;
  const Command command_;
};

}  // namespace

std::vector<Advice> advise(const Subject& subject, const Census& census, const Ledger& ledger,
                           const Explanation& figures) {
  return figures.time_us > 0 ? Adviser(subject, census, ledger, figures).run() : std::vector<Advice>();
}

}  // namespace eaves::explain
