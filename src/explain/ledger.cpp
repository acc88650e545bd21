#include "explain/ledger.h"

#include <algorithm>
#include <numeric>

#include "base/elements.h"
#include "base/text.h"
#include "ir/source_flops.h"

namespace eaves::explain {
namespace {

using Places = std::vector<size_t>;

std::string_view wording_of(Apart apart) {
  switch (apart) {
    case Apart::First: return "";
    case Apart::Device: return "the host comes between the two";
    case Apart::Slower: return "a kernel for both was offered, but two are faster";
    case Apart::Output: return "the tensor between them is an output, so it must be stored";
    case Apart::Shared: return "other steps read the same tensor, so it must be stored";
    case Apart::Layers: return "both are layers, and each result of the second needs many of the first";
    case Apart::Gathers: return "it combines many results of the step before, which different processors make";
    case Apart::Rereads: return "it is a layer, which reads each input many times and would repeat that work";
    case Apart::Rearranged: return "the elements change places between the two";
    case Apart::Joins: return "it also waits for another branch";
    case Apart::NoKernel: break;
  }
  return "no kernel does both";
}

class Lister {
 public:
  Lister(const Subject& subject, const Census& census) : subject_(subject), census_(census), sizes_(subject.sizes) {}

  Ledger run() {
    Places ends;
    for (const std::shared_ptr<const Plan>& stage : subject_.stages) {
      for (const SizeSymbol& symbol : stage->symbols) sizes_.emplace(symbol.name, symbol.opt);
      if (stage != subject_.stages.front())
        ends = {add({.name = "pause", .operators = "read a size", .after = ends, .device = "host", .tactic = "pause"},
                    {.kind = Entry::Kind::Pause})};
      ends = add_plan(*stage, ends);
    }
    set_phases();
    return std::move(ledger_);
  }

 private:
  size_t add(ExplainedStep step, Entry entry) {
    ledger_.steps.push_back(std::move(step));
    ledger_.entries.push_back(std::move(entry));
    return ledger_.steps.size() - 1;
  }

  /// Returns the steps that no other of the plan waits for.
  Places add_plan(const Plan& plan, const Places& before) {
    Places places;
    Places ends = before;
    for (const Step& step : plan.steps) {
      Places after = step.after.empty() ? before : Places();
      for (const int earlier : step.after) after.push_back(places[earlier]);
      std::erase_if(ends, [&](size_t end) { return std::ranges::count(after, end) > 0; });
      Places inner_ends;
      for (const Plan& region : step.regions)
        std::ranges::copy(add_plan(region, after), std::back_inserter(inner_ends));
      places.push_back(add_step(step, inner_ends.empty() ? after : inner_ends));
      ends.push_back(places.back());
    }
    set_rivals(plan, places);
    return ends;
  }

  size_t add_step(const Step& step, const Places& after) {
    Entry entry{.step = &step, .roles = std::vector(step.source_nodes.size(), Role::Computed)};
    ExplainedStep explained{.source_nodes = step.source_nodes,
                            .after = after,
                            .device = subject_.stages.front()->devices[step.device].backend,
                            .tactic = step.tactic,
                            .candidate = step.candidate};
    if (!step.outputs.empty()) explained.result = describe(step.outputs[0]);
    if (step.kind == Step::Kind::Compute) {
      const Account account = Account::from(step.account);
      entry.kind = step.device == 0 ? Entry::Kind::Kernel : Entry::Kind::Fallback;
      entry.flops = count(account.product_flops + account.other_flops);
      entry.work = {.product_flops = count(account.product_flops) * account.product_ratio,
                    .precision = precision_of(account.multiply),
                    .other_flops = count(account.other_flops),
                    .activation_bytes = count(account.activation_bytes),
                    .weight_bytes = count(account.weight_bytes)};
      std::copy_n(account.roles.begin(), std::min(account.roles.size(), entry.roles.size()), entry.roles.begin());
      explained.unfused = wording_of(account.apart);
      explained.precision = precision_of(step);
      explained.tasks = static_cast<int64_t>(count(account.tasks));
    } else if (step.kind == Step::Kind::Copy) {
      entry.kind = Entry::Kind::Transfer;
      entry.work.activation_bytes = count(product(step.outputs[0].shape) * byte_size(step.outputs[0].dtype, 1));
    } else {
      entry.kind = Entry::Kind::Control;
    }
    name(explained, entry);
    return add(std::move(explained), std::move(entry));
  }

  double count(const Expr& expr) const { return count_at(expr, sizes_); }

  std::string describe(const View& view) const {
    return text("{} [{}]", to_string(view.dtype),
                join(view.shape, ", ", [&](const Expr& size) { return text("{:.0f}", count(size)); }));
  }

  /// After the node that does most, and the operators of all that do anything.
  void name(ExplainedStep& step, const Entry& entry) const {
    constexpr size_t kMostOperators = 4;
    std::vector<std::string> operators;
    int best_rank = -1;
    bool serves_layer = false;
    step.name = step.tactic;
    for (size_t i = 0; i < step.source_nodes.size(); ++i) {
      const Census::Entry* source = census_.find(step.source_nodes[i]);
      const bool works = source != nullptr && !source->is_constant && entry.roles[i] != Role::Viewed;
      const int rank = !works                                                 ? 0
                       : source->flops > 0 && entry.roles[i] == Role::Product ? 4
                       : source->loops                                        ? 3
                       : source->only_moves                                   ? 1
                                                                              : 2;
      if (rank > best_rank) step.name = step.source_nodes[i];
      best_rank = std::max(best_rank, rank);
      serves_layer = serves_layer || (works && source->flops > 0);
      if (works && std::ranges::count(operators, source->op) == 0) operators.push_back(source->op);
    }
    if (operators.size() > kMostOperators) {
      operators.resize(kMostOperators);
      operators.back() = "more";
    }
    const bool is_copy = operators.empty() || entry.kind == Entry::Kind::Transfer;
    step.operators = is_copy                            ? "copy"
                     : serves_layer && entry.flops == 0 ? "copy for " + operators.front()
                                                        : join(operators, " + ");
  }

  /// Between two uses of a weight all the plan's others are read, unless several steps share it.
  void set_rivals(const Plan& plan, const Places& places) {
    std::map<int, int> readers;
    for (const Step& step : plan.steps)
      for (const View& input : step.inputs)
        if (plan.buffers[input.buffer].kind == Buffer::Kind::Constant) ++readers[input.buffer];
    double total = 0;
    Places own;
    for (const size_t place : places) {
      Entry& entry = ledger_.entries[place];
      entry.work.rival_weight_bytes = entry.work.weight_bytes;
      const auto is_shared = [&](const View& input) {
        return readers[input.buffer] > 1 &&
               2 * static_cast<double>(plan.buffers[input.buffer].bytes) > entry.work.weight_bytes;
      };
      if (std::ranges::any_of(entry.step->inputs, is_shared)) continue;
      total += entry.work.weight_bytes;
      own.push_back(place);
    }
    for (const size_t place : own) ledger_.entries[place].work.rival_weight_bytes = total;
  }

  void set_phases() {
    const size_t count = ledger_.steps.size();
    std::vector<bool> follows_product(count);
    for (size_t i = 0; i < count; ++i) follows_product[i] = ledger_.entries[i].work.product_flops > 0;
    std::vector<bool> feeds_product = follows_product;
    for (size_t i = 0; i < count; ++i)
      for (const size_t earlier : ledger_.steps[i].after)
        follows_product[i] = follows_product[i] || follows_product[earlier];
    for (size_t i = count; i-- > 0;)
      for (const size_t earlier : ledger_.steps[i].after)
        feeds_product[earlier] = feeds_product[earlier] || feeds_product[i];

    if (std::ranges::count(follows_product, true) == 0) return;
    for (size_t i = 0; i < count; ++i)
      ledger_.steps[i].phase = !feeds_product[i] ? Phase::After : follows_product[i] ? Phase::Network : Phase::Before;
  }

  const Subject& subject_;
  const Census& census_;
  Bindings sizes_;
  Ledger ledger_;
};

}  // namespace

Ledger list_steps(const Subject& subject, const Census& census) { return Lister(subject, census).run(); }

}  // namespace eaves::explain
