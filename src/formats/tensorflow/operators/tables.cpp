// Tables that map integers to numbers, as a Keras IntegerLookup does. The reader has filled them.
#include <bit>

#include "base/elements.h"
#include "formats/tensorflow/lowering/call.h"

namespace eaves::tensorflow {
namespace {

Results lower_table(const Call& call) {
  const auto* keys = attribute_of<Tensor>(call.node(), "keys");
  const auto* values = attribute_of<Tensor>(call.node(), "values");
  if (keys == nullptr || values == nullptr || is_float(keys->dtype()))
    fail(ErrorKind::Unsupported, "a table must map integers to numbers, and be filled from constants");
  require(keys->shape().size() == 1 && values->shape() == keys->shape(), "it has keys {} for values {}",
          to_string(keys->shape()), to_string(values->shape()));
  return {call.site().stand_in(Table{*keys, *values})};
}

const Table& table_of(const Call& call) {
  const auto* table = std::get_if<Table>(call.site().other_of(call.operand(0)));
  if (table == nullptr) fail(ErrorKind::Unsupported, "its first input is no table that eaves can follow");
  return *table;
}

Results lower_size(const Call& call) { return {scalar_of(call.graph(), table_of(call).keys.element_count())}; }

/// A binary search for the last key that is not above the one wanted.
Results lower_find(const Call& call) {
  Graph& graph = call.graph();
  const Table& table = table_of(call);
  const int64_t count = table.keys.element_count();
  Dims keys = integers_of(table.keys);
  Dims order = axis_range(0, count);
  std::ranges::sort(order, {}, [&](int64_t entry) { return keys[entry]; });
  std::ranges::sort(keys);
  const auto constant = [&](const Dims& integers) {
    return graph.add_constant(tensor_of_integers(DType::Int64, {count}, integers));
  };
  Value* sorted = constant(keys);
  Value* values = ops::gather(graph, graph.add_constant(table.values), constant(order), 0);

  Value* wanted = converted(graph, call.input(1), DType::Int64);
  Value* fallback = call.scalar(2, values->dtype());
  return {ops::indexed(graph, wanted->shape(), [&](Reader& at, const Index& i) {
    const Expr key = at(wanted, i);
    Expr place = 0;
    for (auto step = std::bit_floor<uint64_t>(count); step > 0; step /= 2) {
      const Expr further = min(place + step, count - 1);
      place = select(less_equal(at(sorted, {further}), key), further, place);
    }
    const Expr is_found = less(0, count) & equal(at.padded(sorted, {place}), key);
    return select(is_found, at.padded(values, {place}), at(fallback, {}));
  })};
}

}  // namespace

std::vector<Operator> table_operators() {
  return {
      {"HashTableV2", lower_table},
      {"LookupTableFindV2", lower_find},
      {"LookupTableSizeV2", lower_size},
  };
}

}  // namespace eaves::tensorflow
