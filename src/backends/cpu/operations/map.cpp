#include <algorithm>
#include <ranges>
#include <set>

#include "backends/cpu/expression/pipeline.h"
#include "backends/cpu/operations/operation.h"
#include "base/math.h"

namespace eaves::cpu {
namespace {

/// The columns at which a comparison of the column alone changes its answer, as at the seams of a concatenation.
std::set<int64_t> seams_of(const Formula& formula) {
  const Expr& column = formula.variables.back();
  const int64_t columns = formula.extents.back().constant().value_or(0);
  std::set<int64_t> seams;
  if (formula.whole_rows || columns < 2) return seams;
  visit(formula.value, [&](const Expr& part) {
    if ((part.op() != Op::Less && part.op() != Op::LessEqual) || part->reads_data) return;
    const auto answer_at = [&](int64_t at) { return substitute(part, {{column->name, at}}); };
    const Expr first = answer_at(0);
    if (first.is_constant() && answer_at(columns - 1) == !first)
      seams.insert(*std::ranges::partition_point(std::views::iota(int64_t{0}, columns),
                                                 [&](int64_t at) { return answer_at(at) == first; }));
  });
  return seams;
}

/// A formula as a pipeline from one of the matrices that it loads.
class PipedMap {
 public:
  static std::optional<PipedMap> of(const Formula& formula, const Kernels& kernels) {
    // A pipeline flushes denormals, which a step without arithmetic must keep.
    const bool takes_floats = is_byte(formula.value.dtype()) || compile(formula, kernels).flushes_denormals;
    std::vector<Expr> loads;
    visit(formula.value, [&](const Expr& part) {
      if (part.op() == Op::Load && always(part.operand(0)) &&
          (is_byte(part.dtype()) || (takes_floats && part.dtype() == DType::Float32)))
        loads.push_back(part);
    });
    for (const Expr& load : loads) {
      const std::optional<Expr> pitch = formula.pitch_of(load.operand(1));
      if (!pitch) continue;
      Formula chain = formula;
      chain.value = replaced(formula.value, load, Expr::argument(0, load.dtype()));
      if (std::optional<PipedFormula> pipeline = PipedFormula::of(chain, false, kernels))
        return PipedMap(std::move(*pipeline), load, *pitch);
    }
    return std::nullopt;
  }

  void bind(const Call& call) { pipeline_.bind(call); }

  void run(const Call& call, const Rectangle& part) const {
    // The pipeline goes down the rows, which must stay in the cache until it comes to their next columns.
    constexpr int64_t kMostRows = 48;
    const FlushDenormals flushing;
    const int64_t pitch = evaluate(pitch_, call.sizes);
    for_each_part({part.first_row, part.rows}, kMostRows, [&](Share rows) {
      const int64_t offset = (rows.first * pitch + part.first_column) * (is_byte(load_.dtype()) ? 1 : 4);
      pipeline_.run(
          call.kernels,
          {{rows.first, rows.count, part.first_column, part.columns}, call.inputs[load_->slot] + offset, pitch});
    });
  }

 private:
  PipedMap(PipedFormula pipeline, Expr load, Expr pitch)
      : pipeline_(std::move(pipeline)), load_(std::move(load)), pitch_(std::move(pitch)) {}

  PipedFormula pipeline_;
  Expr load_, pitch_;
};

class Map final : public Operation {
 public:
  Map(const Step& step, const Kernels& kernels) : work_(step.parameters.get<Expr>("elements")) {
    const Formula formula = Formula::read(step.parameters);
    rows_ = product(std::span(formula.extents).first(formula.extents.size() - 1));
    columns_ = formula.extents.back();
    whole_rows_ = formula.whole_rows;
    if (!whole_rows_) piped_ = PipedMap::of(formula, kernels);
    if (piped_) return;

    std::set<int64_t> ends = seams_of(formula);
    if (ends.empty()) {
      pieces_.push_back({0, std::numeric_limits<int64_t>::max(), compile(formula, kernels)});
      return;
    }
    // Between two seams the column's range decides the comparisons, and only one operand is left to load.
    ends.insert(columns_.value());
    for (const int64_t end : ends) {
      const int64_t first = pieces_.empty() ? 0 : pieces_.back().end;
      const std::string& name = formula.variables.back()->name;
      Formula piece = formula;
      piece.variables.back() = Expr::symbol(name, {first, end - 1});
      for (Expr* part : {&piece.value, &piece.position}) *part = substitute(*part, {{name, piece.variables.back()}});
      pieces_.push_back({first, end, compile(piece, kernels)});
    }
  }

  void run(const Call& call) override {
    // An element takes about as long to move as this many operations of a product.
    constexpr double kElementCost = 32;
    const int64_t rows = evaluate(rows_, call.sizes);
    const int64_t columns = evaluate(columns_, call.sizes);
    const int64_t tasks = tasks_for(kElementCost * static_cast<double>(evaluate(work_, call.sizes)));
    // A few long rows may be interleaved in memory, so one thread had better write them all.
    const bool is_flat = !whole_rows_ && rows < kMostLanes && columns >= tasks * kBlockElements;
    const int64_t row_parts = is_flat ? 1 : std::min(tasks, rows);
    const int64_t column_parts = whole_rows_ ? 1 : std::min(tasks / row_parts, ceil_div(columns, kMostLanes));
    if (piped_) piped_->bind(call);

    run_tasks(row_parts * column_parts, [&](int64_t task) {
      const Share down = Share::of(task / column_parts, row_parts, rows);
      const Share across = Share::of(task % column_parts, column_parts, columns, kMostLanes);
      if (piped_) piped_->run(call, {down.first, down.count, across.first, across.count});
      for (const Piece& piece : pieces_) {
        const int64_t first = std::max(piece.first, across.first);
        const int64_t count = std::min(piece.end, across.end()) - first;
        if (count > 0 || whole_rows_) cpu::run(piece.program, call, {down.first, down.count, first, count});
      }
    });
  }

 private:
  /// Some of the columns.
  struct Piece {
    int64_t first, end;
    Program program;
  };

  std::optional<PipedMap> piped_;
  std::vector<Piece> pieces_;  ///< Empty if it is piped.
  Expr rows_, columns_;
  Expr work_;
  bool whole_rows_;
};

}  // namespace

std::unique_ptr<Operation> map_operation(const Step& step, const Kernels& kernels) {
  return std::make_unique<Map>(step, kernels);
}

}  // namespace eaves::cpu
