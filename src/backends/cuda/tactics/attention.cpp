#include "plan/attention.h"

#include <cmath>

#include "backends/cuda/tactics/filters.h"
#include "backends/cuda/tactics/tactics.h"
#include "backends/cuda/tactics/workload.h"
#include "base/math.h"
#include "base/text.h"

namespace eaves::cuda {
namespace {

constexpr int64_t kStripRows = 16;
constexpr int64_t kOtherRegisters = 40;
constexpr int64_t kMostRegisters = 232;

struct Problem {
  Attention attention;
  Match match;
  const Site* site;
  Multiply multiply;

  int64_t vector() const { return 16 / operand_bytes(multiply); }
};

struct Tiling {
  int64_t warps, keys, stages;

  int64_t registers(const Attention& attention) const {
    return (keys + round_up(attention.width, 16)) / 2 + kOtherRegisters;
  }
  int64_t shared_bytes(const Problem& problem) const {
    const auto line_bytes = [&](int64_t length) { return round_up(length, 16) * operand_bytes(problem.multiply) + 16; };
    const int64_t key_bytes = line_bytes(problem.attention.depth);
    return warps * kStripRows * key_bytes + stages * keys * (key_bytes + line_bytes(problem.attention.width));
  }
  int64_t blocks_per_processor(const Problem& problem, const Gpu& gpu) const {
    const int64_t warps_that_fit = 4 * (512 / round_up(registers(problem.attention), 8));
    return std::min({warps_that_fit / warps, gpu.shared_bytes / shared_bytes(problem), int64_t{8}});
  }
  Expr blocks(const Attention& attention) const {
    return attention.batches * ceil_div(attention.rows, warps * kStripRows);
  }
};

/// The queries, the keys or the values.
struct Operand {
  std::string_view name;
  const Value& value;
  Expr lines;
  int64_t length;
  Index (Attention::*index)(const Expr& batch, const Expr& line, const Expr& place) const;
};

std::array<Operand, 3> operands_of(const Attention& attention) {
  return {{{"queries", attention.queries(), attention.rows, attention.depth, &Attention::query_index},
           {"keys", attention.keys(), attention.columns, attention.depth, &Attention::key_index},
           {"values", attention.values(), attention.columns, attention.width, &Attention::value_index}}};
}

/// Whether an operand lies in memory as whole, aligned vectors of 16-bit operands, which can be copied without a look.
bool is_in_place(const Problem& problem, const Operand& operand) {
  if (!has_16_bits(problem.multiply) || operand.value.constant || problem.match.covers(operand.value.producer))
    return false;
  const View& view = problem.site->view(&operand.value);
  const Attention& attention = problem.attention;
  const auto offset = [&](const Expr& place) {
    const Expr batch = Expr::index("%batch", attention.batches);
    return dot((attention.*operand.index)(batch, Expr::index("%line", operand.lines), place), view.strides);
  };
  return view.dtype == operand_type(problem.multiply) && view.alignment() == 16 &&
         operand.length % problem.vector() == 0 && offset(1) - offset(0) == 1 &&
         known_divisor(offset(0)) % problem.vector() == 0;
}

bool is_in_place(const Problem& problem) {
  return std::ranges::all_of(operands_of(problem.attention),
                             [&](const Operand& each) { return is_in_place(problem, each); });
}

void declare_operands(KernelWriter& writer, const Problem& problem) {
  const Attention& attention = problem.attention;
  const bool in_place = is_in_place(problem);
  writer.declare(text("#define EAVES_IN_PLACE {:d}", in_place));
  for (const Operand& operand : operands_of(attention)) {
    Parameters parameters;
    const Expr batch = parameters.add("batch", attention.batches);
    const Expr line = parameters.add("line", operand.lines);
    const Expr place = in_place ? parameters.add("group", operand.length / problem.vector()) * problem.vector()
                                : parameters.add_vector("group", operand.length, problem.vector());
    const Index index = (attention.*operand.index)(batch, line, place);
    if (in_place) {
      writer.input_locator(operand.name, parameters, operand.value, index);
    } else {
      const Expr inside = less(place, operand.length);
      writer.reader(operand.name, parameters,
                    select(inside, cast(DType::Float32, writer.element(operand.value, index, inside)), 0.0));
    }
  }
}

/// score(), weigh_row() and the epilogue, which all start from a batch and a row.
void declare_rows(KernelWriter& writer, const Attention& attention) {
  const Expr given = Expr::argument(0, DType::Float32);
  Parameters of_row;
  const Expr batch = of_row.add("batch", attention.batches);
  const Expr row = of_row.add("row", attention.rows);
  const auto element = [&](const KernelWriter::Results& results, const Value& value, const Expr& column) {
    return cast(DType::Float32, writer.element_given(results, value, attention.index_in(value, batch, row, column)));
  };

  Parameters of_scores = of_row;
  const Expr column = of_scores.add_vector("group", attention.columns, lanes_within(attention.columns, 2));
  writer.constants({{"kScoreLanes", of_scores.lanes()}});
  writer.transformer("score", of_scores,
                     transform(element({{attention.scoring, given}}, *attention.logits, column),
                               [](const Expr& part) { return part->reads_data ? with_reciprocal(part) : part; }));
  writer.transformer("weigh_row", of_row,
                     element({{attention.powers, given}, {attention.total, 1.0}}, attention.weights(), 0));

  Parameters of_results = of_row;
  const Expr across = of_results.add_vector("group", attention.width, lanes_within(attention.width, 2));
  const Index index = attention.index_in(*attention.mixing->output(), batch, row, across);
  writer.epilogue(of_results, index, writer.element_after(*attention.mixing, given, index));
}

Kernel generate(const Problem& problem, const Tiling& tiling, const Gpu& gpu) {
  const Attention& attention = problem.attention;
  KernelWriter writer(problem.match, *problem.site);
  writer.element_type(operand_type(problem.multiply));
  writer.constants({{"kDepth", attention.depth},
                    {"kWidth", attention.width},
                    {"kTileKeys", tiling.keys},
                    {"kStages", tiling.stages},
                    {"kBlocksPerProcessor", tiling.blocks_per_processor(problem, gpu)}});
  writer.size("batches", attention.batches);
  writer.size("rows", attention.rows);
  writer.size("columns", attention.columns);
  declare_operands(writer, problem);
  declare_rows(writer, attention);
  return writer.finish(
      "attention",
      {.blocks = tiling.blocks(attention), .threads = 32 * tiling.warps, .shared_bytes = tiling.shared_bytes(problem)});
}

/// The sizes, in units, that cut `units` into even pieces of at most each of `limits`.
std::set<int64_t> even_pieces(int64_t units, std::initializer_list<int64_t> limits) {
  std::set<int64_t> pieces;
  for (const int64_t limit : limits) pieces.insert(ceil_div(units, ceil_div(units, limit)));
  return pieces;
}

class AttentionTactic final : public GpuTactic {
 public:
  explicit AttentionTactic(const Gpu& gpu) : GpuTactic("attention", gpu) {}

  std::vector<Match> match(const Node& anchor, const Site& site) const override {
    const std::optional<Attention> attention = Attention::starting_at(anchor, site);
    if (!attention || !gpu().has_mma(multiply_of(*attention, site)) || attention->depth == 0 || attention->width == 0 ||
        (attention->batches * ceil_div(attention->rows, kStripRows))->range.max > kMaxSize)
      return {};
    Nodes with_prologues = attention->nodes;
    for (const Operand& operand : operands_of(*attention))
      with_prologues = with_producers_of(operand.value, std::move(with_prologues), site);
    std::vector<Match> matches = with_epilogues(attention->nodes, *attention->mixing, site);
    std::ranges::move(with_epilogues(with_prologues, *attention->mixing, site), std::back_inserter(matches));
    return matches;
  }

  std::vector<Candidate> candidates(const Match& match, const Site& site) const override {
    const Attention attention = Attention::starting_at(anchor_of(match), site).value();
    const auto problem =
        std::make_shared<const Problem>(Problem{attention, match, &site, multiply_of(attention, site)});
    // A free length is tuned as if it were not short, since longer ones would suffer far more from tiny tiles.
    const auto strips_of = [&](const Expr& size) {
      const int64_t strips = ceil_div(evaluate(size, site.optimal_sizes), kStripRows);
      return std::max(strips, std::clamp<int64_t>(size->range.max / kStripRows, 1, 4));
    };
    std::vector<Candidate> candidates;
    for (const int64_t warps : even_pieces(strips_of(attention.rows), {1, 2, 4, 8, 16})) {
      for (const int64_t strips : even_pieces(strips_of(attention.columns), {2, 4, 8, 13})) {
        const Tiling tiling{warps, strips * kStripRows,
                            always(less_equal(attention.columns, strips * kStripRows)) ? 1 : 2};
        if (tiling.registers(attention) <= kMostRegisters && tiling.blocks_per_processor(*problem, gpu()) > 0)
          candidates.push_back({text("{} queries, {} keys", warps * kStripRows, tiling.keys),
                                estimate(*problem, tiling), [=, this] { return generate(*problem, tiling, gpu()); }});
      }
    }
    std::ranges::stable_sort(candidates, {}, &Candidate::estimated_us);
    candidates.resize(std::min<size_t>(candidates.size(), 8));
    return candidates;
  }

 private:
  /// One that serves both products. TF32 has the digits of FP16 and the range of BF16.
  static Multiply multiply_of(const Attention& attention, const Site& site) {
    const auto [finer, coarser] = std::minmax(site.multiply.at(attention.scoring), site.multiply.at(attention.mixing));
    if (finer == Multiply::Exact || has_8_bits(coarser)) return Multiply::Exact;
    return finer == coarser ? finer : Multiply::Tf32;
  }

  double estimate(const Problem& problem, const Tiling& tiling) const {
    constexpr double kScoreInstructions = 10, kTileOverhead = 150, kLoadLatency = 700, kLoadRate = 40;
    const Attention& attention = problem.attention;
    const Site& site = *problem.site;
    const double tiles = optimal(ceil_div(attention.columns, tiling.keys), site);
    const double tile_bytes = real(tiling.keys * (attention.depth + attention.width) * operand_bytes(problem.multiply));
    // Each warp reads all of a tile from shared memory, and has a quarter of a processor to compute on.
    const double strip_cycles = tiles * (tile_bytes / 32 + real(tiling.keys) / 2 * kScoreInstructions + kTileOverhead);
    const double rounds = std::ceil(optimal(tiling.blocks(attention), site) / gpu().processors);
    const double together = std::clamp(rounds, 1.0, real(tiling.blocks_per_processor(problem, gpu())));
    const double computing = std::ceil(rounds * real(tiling.warps) / 4) * strip_cycles;
    const double loading = rounds * tiles * tile_bytes / kLoadRate;
    const double waiting = rounds / together * (is_in_place(problem) ? 1 : tiles) * kLoadLatency;
    return gpu().step_us() + std::hypot((std::hypot(computing, loading) + waiting) / gpu().clock_mhz,
                                        gpu().transfer_us(Workload::of(problem.match, site).bytes()));
  }
};

}  // namespace

std::unique_ptr<Tactic> attention_tactic(const Gpu& gpu) { return std::make_unique<AttentionTactic>(gpu); }

}  // namespace eaves::cuda
