#include "base/hash.h"
#include "ops/checks.h"
#include "ops/compose.h"
#include "ops/data_sizes.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace eaves::ops {
namespace {

/// Beyond any size, and far enough from overflow for the simplifier.
constexpr int64_t kLargestInteger = int64_t{1} << 47;

bool is_read(const Node* node) { return node->is(kReadSize); }

std::vector<TensorType> infer(const Node& node) {
  expect_operands(node, 1);
  require(node.inputs[0]->type == TensorType{DType::Int64, {}}, "a size is read from an int64 scalar, not from {}",
          to_string(node.inputs[0]->type));
  const DataSize size = DataSize::of(node);
  require(size.symbol.op() == Op::Symbol, "{} is not a symbol to bind", to_string(size.symbol));
  require(!size.bound || (size.bound->dtype() == DType::Int64 && !(*size.bound)->reads_data),
          "the bound of a count must be a size");
  return {};
}

/// The evaluator binds the symbol, since that outlasts the node.
std::vector<Tensor> run(const Node& /*node*/, std::span<const Tensor> /*inputs*/, const Bindings& /*sizes*/) {
  return {};
}

Value* as_int64(Graph& graph, Value* integers) {
  require(!is_float(integers->dtype()), "sizes are integers, not {}", to_string(integers->dtype()));
  return map(graph, [](const Expr& x) { return cast(DType::Int64, x); }, integers);
}

/// A region may mention the sizes of the graphs around it, which it does not know yet. So a name tells the graph by its
/// inputs, and the place within it. It starts with the user's node, for messages.
std::string new_name(const Graph& graph, const Sources& sources) {
  const std::string inputs =
      join(graph.inputs(), " ", [](const Value* input) { return input->name + to_string(input->type); });
  return text("{}#{}.{}", sources.empty() ? "" : sources.front()->name, graph.node_count(),
              digest(inputs).substr(0, 6));
}

Expr read(Graph& graph, Value* element, Interval range, Attributes attributes) {
  Value* scalar = reshape(graph, element, {});
  Expr symbol = Expr::symbol(new_name(graph, scalar->producer->sources), range);
  attributes.set("symbol", symbol);
  graph.add_node(kReadSize, {scalar}, std::move(attributes));
  return symbol;
}

}  // namespace

const Primitive kReadSize{.name = "read_size", .infer = infer, .evaluate = run};

Expr read_count(Graph& graph, Value* scalar, const Expr& bound) {
  Value* count = as_int64(graph, scalar);
  if (const auto known = known_elements(*count);
      known && known->size() == 1 && always(less_equal(0, known->front()) & less_equal(known->front(), bound)))
    return known->front();
  return read(graph, count, {0, std::clamp<int64_t>(bound->range.max, 1, kMaxSize)}, {{"bound", bound}});
}

std::vector<Expr> read_integers(Graph& graph, Value* integers) {
  const std::optional<int64_t> count = product(integers->shape()).constant();
  if (!count)
    fail(ErrorKind::Unsupported, "a list of sizes must have a fixed length, not the shape {}",
         to_string(integers->shape()));
  Value* list = reshape(graph, as_int64(graph, integers), {*count});
  if (auto known = known_elements(*list)) return *std::move(known);
  std::vector<Expr> symbols;
  for (int64_t i = 0; i < *count; ++i)
    symbols.push_back(read(graph, slice(graph, list, {i}, {1}, {1}), {-kLargestInteger, kLargestInteger}, {}));
  return symbols;
}

bool is_data_size(std::string_view symbol) { return symbol.find('#') != std::string_view::npos; }

DataSize DataSize::of(const Node& read_size) {
  DataSize size{.symbol = read_size.attributes.get<Expr>("symbol"), .origin = describe(read_size)};
  if (read_size.attributes.find("bound") != nullptr) size.bound = read_size.attributes.get<Expr>("bound");
  return size;
}

void DataSize::bind(int64_t value, Bindings& sizes) const {
  if (bound) {
    const int64_t most = std::min(evaluate(*bound, sizes), kMaxSize);
    require(value >= 0 && value <= most, "{} finds a size of {}, which is not within 0 to {}", origin, value, most);
  }
  sizes[symbol->name] = std::clamp(value, -kLargestInteger, kLargestInteger);
}

bool is_sized_within(const Graph& region, const Shape& shape) {
  return std::ranges::any_of(region.nodes(), [&](const Node* node) {
    return is_read(node) && std::ranges::any_of(shape, [&](const Expr& size) {
             return mentions(size, DataSize::of(*node).symbol->name);
           });
  });
}

bool reads_sizes_inside(const Node& node) {
  return std::ranges::any_of(node.regions, [](const Graph& region) {
    return std::ranges::any_of(region.nodes(),
                               [](const Node* inner) { return is_read(inner) || reads_sizes_inside(*inner); });
  });
}

}  // namespace eaves::ops
