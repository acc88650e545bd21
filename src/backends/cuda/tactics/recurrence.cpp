#include "ops/recurrence.h"

#include <algorithm>
#include <cmath>

#include "backends/cuda/tactics/tactics.h"
#include "backends/cuda/tactics/workload.h"
#include "base/text.h"
#include "ops/elementwise.h"

namespace eaves::cuda {
namespace {

constexpr int64_t kThreads = 1024;

enum Operand : uint8_t { kStates, kWeights, kFirstInput };

struct Sizes {
  Expr steps, batch, units;
  int64_t states, gates;

  explicit Sizes(const Node& node)
      : steps(node.output()->shape()[0] - 1),
        batch(node.output()->shape()[2]),
        units(node.output()->shape()[3]),
        states(node.output()->shape()[1].value()),
        gates(node.inputs[kWeights]->shape()[0].value()) {}
};

struct Sharing {
  int64_t cluster, rows;
};

/// Declares `name(args, i, j, values)`, which reads (i, j) of each of an operand's matrices.
void declare_stack_reader(KernelWriter& writer, std::string_view name, const Value& stack) {
  Parameters parameters;
  const Expr i = parameters.add("i", stack.shape()[1]);
  const Expr j = parameters.add("j", stack.shape()[2]);
  std::vector<Expr> values;
  for (int64_t matrix = 0; matrix < stack.shape()[0].value(); ++matrix)
    values.push_back(writer.element(stack, {matrix, i, j}));
  writer.reader(name, parameters, values);
}

void declare_cell(KernelWriter& writer, const Node& node, const Sizes& sizes) {
  Parameters parameters;
  const Index index{parameters.add("step", sizes.steps), parameters.add("row", sizes.batch),
                    parameters.add("unit", sizes.units)};
  const DType dtype = node.output()->dtype();
  ops::Unit unit{parameters.add_array("states", dtype, sizes.states), parameters.add_array("sums", dtype, sizes.gates)};
  for (const Value* input : std::span(node.inputs).subspan(kFirstInput))
    unit.inputs.push_back(writer.element(*input, ops::broadcast_index(index, input->shape())));
  writer.reader("advance", parameters, ops::next_states(node, unit));
}

Kernel generate(const Match& match, const Site& site, const Sharing& sharing) {
  const Node& node = *match.nodes[0];
  const Sizes sizes(node);
  KernelWriter writer(match, site);
  writer.constants({{"kStates", sizes.states}, {"kGates", sizes.gates}, {"kRows", sharing.rows}});
  writer.cluster(sharing.cluster);
  writer.combiner(Op::Add, node.output()->dtype());
  writer.assumption(node);
  writer.size("steps", sizes.steps);
  writer.size("batch", sizes.batch);
  writer.size("units", sizes.units);
  declare_stack_reader(writer, "read_first_state", *node.inputs[kStates]);
  declare_stack_reader(writer, "read_weights", *node.inputs[kWeights]);
  declare_cell(writer, node, sizes);

  Parameters parameters;
  writer.locator("result", parameters,
                 {parameters.add("step", sizes.steps + 1), parameters.add("state", sizes.states),
                  parameters.add("row", sizes.batch), parameters.add("unit", sizes.units)});
  return writer.finish("recurrence", {.blocks = ceil_div(sizes.batch, sharing.rows) * sharing.cluster,
                                      .threads = kThreads,
                                      .cluster = sharing.cluster});
}

class RecurrenceTactic final : public NodeTactic {
 public:
  explicit RecurrenceTactic(const Gpu& gpu) : NodeTactic("recurrence", ops::kRecurrence, gpu) {}

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    constexpr double kTurnCycles = 1200, kCachedBytesPerCycle = 60;
    const Sizes sizes(*match.nodes[0]);
    const double units = optimal(sizes.units, site);
    const double batch = optimal(sizes.batch, site);
    std::vector<Candidate> candidates;
    for (const Sharing sharing : {Sharing{1, 1}, {1, 4}, {8, 1}, {8, 4}}) {
      const auto cluster = static_cast<double>(sharing.cluster);
      const auto rows = static_cast<double>(sharing.rows);
      if ((sharing.cluster > 1 && !gpu().has_clusters()) || (sharing.rows > 1 && batch < 2)) continue;
      const double waves = std::ceil(std::ceil(batch / rows) * cluster / gpu().processors);
      const double bytes = units * units * (static_cast<double>(sizes.gates) + rows / 2) * 4 / cluster;
      const double step_cycles = std::ceil(units / cluster / 32) * kTurnCycles + bytes / kCachedBytesPerCycle;
      candidates.push_back({text("{} blocks, {} rows", sharing.cluster, sharing.rows),
                            gpu().step_us() + waves * optimal(sizes.steps, site) * step_cycles / gpu().clock_mhz,
                            [match, &site, sharing] { return generate(match, site, sharing); }});
    }
    return candidates;
  }
};

}  // namespace

std::unique_ptr<Tactic> recurrence_tactic(const Gpu& gpu) { return std::make_unique<RecurrenceTactic>(gpu); }

}  // namespace eaves::cuda
