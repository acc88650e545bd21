#include "ops/checks.h"

#include "ops/movement.h"

namespace eaves::ops {

void expect_operands(const Node& node, size_t fewest, size_t most) {
  const size_t count = node.inputs.size();
  require(count >= fewest, "{} has {} operands, but needs {}", node.primitive->name, count, fewest);
  require(count <= most, "{} has {} operands, but takes at most {}", node.primitive->name, count, most);
}

DType common_dtype(const Node& node) {
  const DType dtype = node.inputs.front()->dtype();
  for (const Value* input : node.inputs)
    require(input->dtype() == dtype, "{} needs operands of one type, but has {} and {}", node.primitive->name,
            to_string(dtype), to_string(input->dtype()));
  return dtype;
}

void expect_entries(const Node& node, std::string_view attribute, size_t entries, size_t wanted) {
  require(entries == wanted, "'{}' of {} has {} entries, but there are {} axes for it", attribute, node.primitive->name,
          entries, wanted);
}

const Shape& sizes_attribute(const Node& node, std::string_view name) {
  const auto& sizes = node.attributes.get<Shape>(name);
  for (const Expr& size : sizes) {
    if (size.dtype() != DType::Int64 || size->reads_data || size->range.min > kMaxSize || size->range.max < -kMaxSize)
      fail(ErrorKind::BadInput, "'{}' of {} holds {}, but takes only integers of at most {} in magnitude", name,
           node.primitive->name, to_string(size), kMaxSize);
  }
  return sizes;
}

int64_t axis_of(const Node& node) { return node.attributes.get<int64_t>("axis"); }

int64_t checked_axis(const Node& node) {
  const int64_t axis = axis_of(node);
  const int rank = node.inputs.front()->rank();
  require(axis >= 0 && axis < rank, "{} works along axis {}, but its input has {} axes", node.primitive->name, axis,
          rank);
  return axis;
}

void expect_function(const Node& node, const Expr& function, std::span<const DType> arguments) {
  visit(function, [&](const Expr& part) {
    require(part.op() != Op::Load && part.op() != Op::Reduce, "the function of {} may neither load nor reduce",
            node.primitive->name);
    if (part.op() != Op::Argument) return;
    const auto slot = static_cast<size_t>(part->slot);
    require(slot < arguments.size(), "the function of {} reads argument {}, but there are only {}",
            node.primitive->name, part->slot, arguments.size());
    require(part.dtype() == arguments[slot], "the function of {} reads argument {} as {}, but it is {}",
            node.primitive->name, slot, to_string(part.dtype()), to_string(arguments[slot]));
  });
}

size_t choice_attribute(const Node& node, std::string_view name, std::span<const std::string_view> names) {
  const auto& choice = node.attributes.get<std::string>(name);
  const auto found = std::ranges::find(names, choice);
  if (found == names.end())
    fail(ErrorKind::BadInput, "'{}' of {} is '{}', but must be one of {}", name, node.primitive->name, choice,
         join(names, ", "));
  return found - names.begin();
}

}  // namespace eaves::ops
