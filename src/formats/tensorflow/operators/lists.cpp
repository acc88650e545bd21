// TF1's TensorArrays and TF2's TensorLists. An array's "flow" orders all that is done to it, so it serves as the list,
// and the handle is ignored.
#include "base/elements.h"
#include "formats/tensorflow/lowering/call.h"

namespace eaves::tensorflow {
namespace {

bool is_array(const Call& call) { return call.node().op.starts_with("TensorArray"); }
const List& any_subject(const Call& call) { return call.list(is_array(call) ? call.count() - 1 : 0); }

const List& subject(const Call& call) {
  const List& list = any_subject(call);
  if (list.filling) throw ListIsRead(*list.filling);
  if (list.joined != nullptr && call.node().op.find("Concat") == std::string::npos)
    fail(ErrorKind::Unsupported, "its list has elements of varying lengths, and can only be concatenated");
  return list;
}

Results made(const Call& call, List list) { return {call.site().stand_in(std::move(list))}; }

std::optional<Shape> if_complete(const Shape& shape) {
  const bool is_complete = std::ranges::all_of(shape, [](const Expr& size) { return always(less_equal(0, size)); });
  return is_complete ? std::optional(shape) : std::nullopt;
}

/// A scalar stands for an unknown rank.
std::optional<Shape> declared_element(const Call& call, size_t position) {
  const Value* shape = call.input(position);
  return is_settled(shape) && shape->rank() == 1 ? if_complete(call.sizes(position)) : std::nullopt;
}

std::optional<int64_t> known(const Value* position) {
  require(position->rank() == 0 && !is_float(position->dtype()), "a position cannot be {}", to_string(position->type));
  return position->constant ? std::optional(integers_of(*position->constant).front()) : std::nullopt;
}

/// Whether the indices count from 0 to size - 1.
bool is_all(const Value* indices, const Expr& size) {
  if (indices->shape() != Shape{size}) return false;
  if (indices->constant) return integers_of(*indices->constant) == axis_range(0, size.value());
  const Node* node = indices->producer;
  return node != nullptr && node->is(ops::kGenerate) &&
         node->attributes.get<Expr>("function") == cast(indices->dtype(), Expr::argument(0, DType::Int64));
}

List list_of_rows(Value* rows) { return {.size = rows->shape()[0], .dtype = rows->dtype(), .stacked = rows}; }

Value* read(Graph& graph, const List& list, int64_t position) {
  require(!always(!in_bounds(position, list.size)), "it reads element {} of a list of {}", position,
          to_string(list.size));
  if (const auto found = list.written.find(position); found != list.written.end()) return found->second;
  return element_at(graph, list.stacked != nullptr ? list.stacked : stack(graph, list), 0, position);
}

void write(Graph& graph, List& list, int64_t position, Value* element) {
  if (list.grows && !always(less(position, list.size))) {
    if (list.stacked != nullptr) {
      const Shape none(list.stacked->rank());
      list.stacked = ops::pad(graph, list.stacked, none, with_axis(none, 0, max(position + 1 - list.size, 0)),
                              ops::PadMode::Constant, scalar_of(graph, Expr::integer(list.dtype, 0)));
    }
    list.size = max(list.size, position + 1);
  }
  require(!always(!in_bounds(position, list.size)), "it writes element {} of a list of {}", position,
          to_string(list.size));
  list.written[position] = element;
}

Results lower_array(const Call& call) {
  const auto* declared = attribute_of<Dims>(call.node(), "element_shape");
  List list{.size = count_of(call.site(), call.input(0)),
            .dtype = call.dtype("dtype"),
            .element = declared != nullptr ? if_complete(to_shape(*declared)) : std::nullopt,
            .grows = call.flag("dynamic_size")};
  return {call.site().stand_in("handle of a TensorArray"), call.site().stand_in(std::move(list))};
}

Results lower_reserve(const Call& call) {
  return made(call, {.size = call.is("EmptyTensorList") ? 0 : count_of(call.site(), call.input(1)),
                     .dtype = call.dtype("element_dtype"),
                     .element = declared_element(call, 0)});
}

Results lower_read(const Call& call) {
  Graph& graph = call.graph();
  List list = subject(call);
  if (!is_array(call) && !list.element) list.element = declared_element(call, 2);
  if (const std::optional<int64_t> position = known(call.input(1))) return {read(graph, list, *position)};
  return {ops::gather(graph, stack(graph, list), call.input(1), 0)};
}

Value* length_of(Graph& graph, const List& list) {
  if (!list.filling) return scalar_of(graph, cast(DType::Int32, list.size));
  const int64_t first = list.filling->first + (list.filling->element != nullptr ? 1 : 0);
  const auto length = [&](const Expr& iteration) { return cast(DType::Int32, max(list.size, first + iteration)); };
  return ops::map(graph, length, list.filling->iteration);
}

/// The one write of an iteration to a list that its loop fills.
Results fill(const Call& call, Value* position, Value* element, bool grows) {
  List list = any_subject(call);
  if (list.filling->element != nullptr) throw ListIsRead(*list.filling);
  list.grows |= grows;
  list.filling->position = position;
  list.filling->element = element;
  return made(call, std::move(list));
}

Results lower_write(const Call& call) {
  Graph& graph = call.graph();
  if (any_subject(call).filling)
    return fill(call, call.input(1, 0, 0), call.input(2), call.flag("resize_if_index_out_of_bounds"));
  List list = subject(call);
  list.grows |= call.flag("resize_if_index_out_of_bounds");
  Value* element = call.input(2);
  if (const std::optional<int64_t> position = known(call.input(1))) {
    write(graph, list, *position, element);
    return made(call, std::move(list));
  }
  if (list.grows)
    fail(ErrorKind::Unsupported,
         "its list grows in a loop, other than by one element in each iteration; give the list its size");
  list.element = element->shape();
  Value* rows = stack(graph, list);
  require(may_equal(part(rows->shape(), 1), element->shape()), "it writes {} to a list of {}",
          to_string(element->shape()), to_string(rows->shape()));
  return made(call, list_of_rows(ops::indexed(graph, rows->shape(), [&](Reader& at, const Index& i) {
                const Expr position = cast(DType::Int64, at(call.input(1), {}));
                return required(in_bounds(position, list.size),
                                select(equal(i[0], position), at(element, part(i, 1)), at(rows, i)));
              })));
}

Results lower_push(const Call& call) {
  if (any_subject(call).filling) return fill(call, length_of(call.graph(), any_subject(call)), call.input(1), true);
  List list = subject(call);
  if (!list.size.is_constant()) fail(ErrorKind::Unsupported, "its list must have a known length");
  list.grows = true;
  write(call.graph(), list, list.size.value(), call.input(1));
  return made(call, std::move(list));
}

Results lower_gather(const Call& call) {
  Graph& graph = call.graph();
  Value* rows = stack(graph, subject(call));
  if (call.is("TensorListStack") || is_all(call.input(1), rows->shape()[0])) return {rows};
  return {ops::gather(graph, rows, call.input(1), 0)};
}

Results lower_scatter(const Call& call) {
  List list = subject(call);
  Value* rows = call.input(2, 1);
  const Expr& count = rows->shape()[0];
  const bool replaces_all = !differ(list.size, count) || (list.grows && always(less_equal(list.size, count)));
  if (replaces_all && is_all(call.input(1), count)) {
    list.size = count;
    list.stacked = rows;
    list.written.clear();
  } else {
    int64_t row = 0;
    for (const int64_t position : call.constants(1))
      write(call.graph(), list, position, element_at(call.graph(), rows, 0, row++));
  }
  return made(call, std::move(list));
}

Results lower_split(const Call& call) {
  List list = subject(call);
  Expr start = 0;
  int64_t position = 0;
  for (const Expr& length : call.sizes(2))
    write(call.graph(), list, position++,
          section(call.graph(), call.input(1, 1), 0, std::exchange(start, start + length), length));
  return made(call, std::move(list));
}

Results lower_concat(const Call& call) {
  Graph& graph = call.graph();
  const List& list = subject(call);
  if (list.joined != nullptr) return {list.joined};
  if (list.size != list.written.size() || list.written.empty()) {
    Value* rows = stack(graph, list);
    const Shape& shape = rows->shape();
    require(rows->rank() > 1, "it cannot join scalars");
    return {reshaped(graph, rows, joined({{shape[0] * shape[1]}, part(shape, 2)})),
            ops::generate(graph, {shape[0]}, shape[1])};
  }
  Results parts;
  for (const auto& [position, element] : list.written) parts.push_back(element);
  Value* whole = ops::concat(graph, parts, 0);
  Shape lengths;
  for (const Value* element : parts) lengths.push_back(element->shape()[0]);
  return {whole, vector_of(graph, DType::Int64, lengths)};
}

}  // namespace

std::vector<Operator> list_operators() {
  return {
      {"TensorArrayV3", lower_array, "handle flow"},
      {"TensorArrayConcatV3", lower_concat, "value lengths"},
      {"TensorArrayGatherV3 TensorListGather TensorListStack", lower_gather},
      {"TensorArrayReadV3 TensorListGetItem", lower_read},
      {"TensorArrayScatterV3", lower_scatter},
      {"TensorArraySizeV3 TensorListLength",
       [](const Call& call) { return Results{length_of(call.graph(), any_subject(call))}; }},
      {"TensorArraySplitV3", lower_split},
      {"TensorArrayWriteV3 TensorListSetItem", lower_write},
      {"TensorListConcatV2", lower_concat, "tensor lengths"},
      {"TensorListFromTensor", [](const Call& call) { return made(call, list_of_rows(call.input(0, 1))); }},
      {"TensorListPushBack", lower_push},
      {"TensorListReserve EmptyTensorList", lower_reserve},
  };
}

}  // namespace eaves::tensorflow
