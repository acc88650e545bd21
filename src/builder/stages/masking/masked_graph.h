#pragma once

#include <deque>
#include <unordered_map>

#include "base/flat_map.h"
#include "ops/indexed.h"

namespace eaves::builder {

/// Beyond this many rows, working on the absent ones too may cost more than counting them.
inline constexpr int64_t kMostRows = 1 << 20;

/// Which of the places along an axis hold rows. Those are in their true order.
struct Rows {
  Expr count;      ///< In the source graph.
  Value* mask;     ///< A Bool for each place.
  bool is_prefix;  ///< Whether there are no gaps, so that places are positions.

  const Expr& room() const { return mask->shape()[0]; }
};

/// What a tensor of the source graph has become.
struct Twin {
  Value* data = nullptr;
  int axis = -1;               ///< The one whose size was counted, if any.
  const Rows* rows = nullptr;  ///< Null if all rows are alike: then `data` has one.
  bool are_places = false;     ///< Whether the elements index something, validly even in absent rows.
  const Rows* into = nullptr;  ///< The rows with gaps whose places they are, instead of positions.
  bool is_iota = false;        ///< Whether each is its own place.

  bool is_counted() const { return axis >= 0; }
  bool is_dense() const { return rows == nullptr || rows->is_prefix; }
  Twin with(Value* other) const { return {other, axis, rows}; }
};

/// The graph that takes the place of a source graph, with what that one's tensors and counts have become.
class MaskedGraph {
 public:
  Graph& graph() { return graph_; }

  /// Notes that the source graph reads a count from `scalar`.
  void add_count(const std::string& symbol, const Value* scalar) { counts_[symbol] = scalar; }
  /// That scalar, or null for a symbol that is no count.
  const Value* scalar_of(const std::string& symbol) const;
  bool is_counted(const Expr& size) const;
  bool mentions_counts(const Node& node) const;
  /// -1 for none, and nothing for several.
  std::optional<int> counted_axis(const Shape& shape) const;

  /// Its `data` is null for a tensor that could not be translated.
  Twin twin_of(const Value* value);
  void set_twin(const Value* value, const Twin& twin) { twins_[value] = twin; }

  const Rows* add_rows(const Expr& count, Value* mask, bool is_prefix);
  Value* iota(const Expr& room, DType dtype = DType::Int64);
  /// A test is repeated, so that the mask need not be stored for the sake of its count.
  Value* total_of(Value* mask);
  /// A size in terms of loads. Sets `lost` if some count is beyond reach.
  Expr as_data(ops::Reader& at, const Expr& size, bool& lost);
  /// The first `count` places, of which a valid run has at most `most`. Null if there may be too many.
  const Rows* prefix(const Expr& count, int64_t most = kMaxSize);

  /// The first `count` rows along an axis.
  Twin leading(const Twin& twin, int axis, const Expr& count);
  /// The twin with rows of its own, even if they are all alike.
  Twin spread(const Twin& twin, const Expr& count);
  /// The data, with `filler` in the absent rows.
  Value* filled(const Twin& twin, const Expr& filler);
  /// The first places along an axis.
  Value* with_room(Value* data, int axis, const Expr& room);

 private:
  /// The first rows of what is computed row by row from a sort, which then need find no others. Null for anything else.
  Value* cut_short(Value* data, const Expr& room);

  Graph graph_;
  FlatMap<const Value*, Twin> twins_;
  std::map<std::string, const Value*> counts_;
  std::deque<Rows> rows_;
  std::unordered_map<Expr, const Rows*, ExprHash> rows_by_count_;  ///< Those whose masks decide their counts.
  std::unordered_map<Expr, const Rows*, ExprHash> prefixes_;
  std::unordered_map<Expr, std::unordered_map<const Value*, Value*>, ExprHash> shortened_;
  std::unordered_map<const Rows*, Value*> totals_;
};

}  // namespace eaves::builder
