// Counting n-grams of integers.
#include <algorithm>

#include "base/elements.h"
#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/ordering.h"

namespace eaves::onnx {
namespace {

/// How often each row of `grams` occurs in each row of `tokens`, with equal gaps of up to `most_skipped` tokens.
Value* occurrences(Graph& graph, Value* tokens, Value* grams, int64_t most_skipped) {
  const Expr& length = tokens->shape()[1];
  const int64_t n = grams->shape()[1].value();
  const Shape searched = {n > 1 ? most_skipped + 1 : 1, length};
  return ops::indexed_reduce(graph, {tokens->shape()[0], grams->shape()[0]}, Op::Add, searched,
                             [&](Reader& at, const Index& i, const Index& k) {
                               const Expr fits = less(k[1] + (k[0] + 1) * (n - 1), length);
                               Expr matches = fits;
                               for (int64_t j = 0; j < n; ++j)
                                 matches = matches &
                                           equal(at(tokens, {i[0], k[1] + (k[0] + 1) * j}, fits), at(grams, {i[1], j}));
                               return cast(DType::Float32, matches);
                             });
}

/// [rows, n-grams], in the order of the pool.
Value* count_pool(const Call& call, Value* tokens) {
  Graph& graph = call.graph();
  const Dims pool = call.integers("pool_int64s");
  Dims starts = call.integers("ngram_counts");
  starts.push_back(std::ssize(pool));
  require(starts.size() > 1 && starts.front() == 0 && std::ranges::is_sorted(starts),
          "its 'ngram_counts' do not fit its pool");
  const int64_t most_skipped = call.integer("max_skip_count");
  require(most_skipped >= 0 && most_skipped < kMaxSize, "its 'max_skip_count' must not be negative");
  Results counts;
  for (int64_t n = 1; n < std::ssize(starts); ++n) {
    const auto items = std::span(pool).subspan(starts[n - 1], starts[n] - starts[n - 1]);
    const int64_t count = exact_quotient(items.size(), n, "pool's part").value();
    const bool is_wanted = call.integer("min_gram_length") <= n && n <= call.integer("max_gram_length");
    counts.push_back(is_wanted ? occurrences(graph, tokens,
                                             graph.add_constant(tensor_of_integers(DType::Int64, {count, n}, items)),
                                             most_skipped)
                               : zeros(graph, DType::Float32, {tokens->shape()[0], count}));
  }
  return ops::concat(graph, counts, 1);
}

Results lower_tf_idf_vectorizer(const Call& call) {
  Graph& graph = call.graph();
  if (call.has("pool_strings")) fail(ErrorKind::Unsupported, "strings are out of scope");
  Value* input = converted(graph, call.indices("X"), DType::Int64);
  require(input->rank() == 1 || input->rank() == 2, "its input must have 1 or 2 axes, but is {}",
          to_string(input->type));
  const Shape outer = part(input->shape(), 0, input->rank() - 1);
  Value* counts = count_pool(call, reshaped(graph, input, {product(outer), input->shape().back()}));

  const Dims places = call.integers("ngram_indexes");
  require(!places.empty() && counts->shape()[1] == places.size() && std::ranges::min(places) >= 0 &&
              std::ranges::max(places) < kMaxSize,
          "its 'ngram_indexes' must give each of its {} n-grams a place", to_string(counts->shape()[1]));
  const int64_t width = std::ranges::max(places) + 1;
  Value* result = ops::scatter(graph, zeros(graph, DType::Float32, {product(outer), width}),
                               graph.add_constant(tensor_of_integers(DType::Int64, {1, std::ssize(places)}, places)),
                               counts, 1, Op::Add);

  const std::string_view mode = call.choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode == "IDF") result = ops::map(graph, [](const Expr& count) { return min(count, 1); }, result);
  if (mode != "TF" && call.has("weights")) {
    const std::vector<double> weights = call.reals("weights");
    result = ops::map(graph, std::multiplies(), result,
                      graph.add_constant(tensor_of_reals(DType::Float32, {std::ssize(weights)}, weights)));
  }
  return {reshaped(graph, result, joined({outer, {width}}))};
}

}  // namespace

std::vector<Operator> ngram_operators() {
  return {
      {"TfIdfVectorizer", 9, "X",
       "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s pool_strings "
       "weights",
       lower_tf_idf_vectorizer, "On integers."},
  };
}

}  // namespace eaves::onnx
