#include "formats/onnx/lowering/call.h"

#include <algorithm>
#include <charconv>

#include "formats/common/size_arithmetic.h"
#include "formats/onnx/element_types.h"
#include "formats/onnx/lowering/idioms.h"
#include "formats/onnx/lowering/scope.h"
#include "ops/compose.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace eaves::onnx {
namespace {

/// A word of an operator's table, such as "B?" or "axis=-1".
struct Parameter {
  std::string_view name;
  std::string_view suffix;
};

std::vector<Parameter> parameters(std::string_view words) {
  std::vector<Parameter> list;
  while (!words.empty()) {
    const std::string_view word = words.substr(0, words.find(' '));
    const std::string_view name = word.substr(0, word.find_first_of("?*=["));
    list.push_back({name, word.substr(name.size())});
    words.remove_prefix(std::min(word.size() + 1, words.size()));
  }
  return list;
}

std::string names_of(const std::vector<Parameter>& list) {
  return list.empty() ? "none" : join(list, ", ", [](const Parameter& parameter) { return parameter.name; });
}

template <class T>
T parse(std::string_view digits) {
  T value{};
  ensure(std::from_chars(digits.data(), digits.data() + digits.size(), value).ec == std::errc(), "a numeric default");
  return value;
}

int64_t resolve_axis(std::string_view name, int64_t axis, int rank) {
  require(-rank <= axis && axis < rank, "its '{}' names axis {}, but the tensor has {} axes", name, axis, rank);
  return axis < 0 ? axis + rank : axis;
}

}  // namespace

Call::Call(Scope& scope, const Operator& entry, const model::Node& node, std::vector<Value*> inputs,
           model::Attributes attributes)
    : scope_(&scope), entry_(&entry), node_(&node), inputs_(std::move(inputs)), attributes_(std::move(attributes)) {
  while (!inputs_.empty() && inputs_.back() == nullptr) inputs_.pop_back();
  check_inputs();
  check_attributes();
}

void Call::check_inputs() const {
  const std::vector<Parameter> expected = parameters(entry_->inputs);
  require(inputs_.size() <= expected.size() || entry_->inputs.find('*') != std::string_view::npos,
          "it has {} inputs, but in this opset the operator takes {} ({})", inputs_.size(), expected.size(),
          names_of(expected));
  for (size_t i = 0; i < std::max(expected.size(), inputs_.size()); ++i) {
    const Parameter& parameter = expected[std::min(i, expected.size() - 1)];
    require(parameter.suffix.starts_with('?') || (i < inputs_.size() && inputs_[i] != nullptr),
            "it lacks its input '{}'", parameter.name);
    require(i >= inputs_.size() || scope_->collection_of(inputs_[i]) == nullptr || parameter.suffix.ends_with("[]"),
            "its input '{}' must be a tensor, not a sequence or an empty optional", parameter.name);
  }
}

void Call::check_attributes() const {
  const std::vector<Parameter> expected = parameters(entry_->attributes);
  for (const auto& [name, value] : attributes_) {
    // The standard leaves names that start with two underscores to tools.
    require(name.starts_with("__") || std::ranges::find(expected, name, &Parameter::name) != expected.end(),
            "it has an attribute '{}', but in this opset the operator's attributes are: {}", name, names_of(expected));
  }
}

Graph& Call::graph() const { return scope_->graph(); }

bool Call::wants_output(size_t position) const {
  return position < node_->outputs.size() && !node_->outputs[position].empty();
}

Value* Call::input(std::string_view name) const {
  const std::vector<Parameter> expected = parameters(entry_->inputs);
  const size_t position = std::ranges::find(expected, name, &Parameter::name) - expected.begin();
  return position < std::min(expected.size(), inputs_.size()) ? inputs_[position] : nullptr;
}

Value* Call::floats(std::string_view name, int least_rank) const {
  Value* value = input(name);
  require(is_float(value->dtype()), "its input '{}' must be floating-point, not {}", name, to_string(value->dtype()));
  require(value->rank() >= least_rank, "its input '{}' must have at least {} axes, but is {}", name, least_rank,
          to_string(value->type));
  return value;
}

Value* Call::floats_of_rank(std::string_view name, int rank) const {
  Value* value = floats(name);
  require(value->rank() == rank, "its input '{}' must have {} axes, but is {}", name, rank, to_string(value->type));
  return value;
}

Value* Call::indices(std::string_view name) const {
  Value* value = input(name);
  require(!is_float(value->dtype()) && value->dtype() != DType::Bool, "its input '{}' must hold integers, not {}", name,
          to_string(value->dtype()));
  return value;
}

Value* Call::shaped(std::string_view name, const Shape& shape) const {
  Value* value = input(name);
  if (value == nullptr) return nullptr;
  require(may_equal(value->shape(), shape), "its input '{}' is {}, but must be {}", name, to_string(value->shape()),
          to_string(shape));
  return reshaped(graph(), value, shape);
}

Value* Call::scalar(std::string_view name) const {
  Value* value = input(name);
  if (value == nullptr || product(value->shape()) == 0) return nullptr;
  require(product(value->shape()) == 1, "its input '{}' must have one element, but is {}", name,
          to_string(value->type));
  return reshaped(graph(), value, {});
}

std::optional<std::string_view> Call::default_of(std::string_view name) const {
  for (const Parameter& parameter : parameters(entry_->attributes))
    if (parameter.name == name && parameter.suffix.starts_with('=')) return parameter.suffix.substr(1);
  return std::nullopt;
}

bool Call::has(std::string_view name) const {
  return attributes_.contains(name) || input(name) != nullptr || default_of(name);
}

template <class T>
const T& Call::attribute(std::string_view name, std::string_view kind) const {
  const auto found = attributes_.find(name);
  require(found != attributes_.end(), "it lacks its attribute '{}', {}", name, kind);
  if (const auto* opaque = std::get_if<model::Opaque>(&found->second))
    fail(ErrorKind::Unsupported, "its attribute '{}' is a {}", name, opaque->kind);
  require(std::holds_alternative<T>(found->second), "its attribute '{}' must be {}", name, kind);
  return std::get<T>(found->second);
}

int64_t Call::integer(std::string_view name) const {
  const auto fallback = default_of(name);
  return fallback && !attributes_.contains(name) ? parse<int64_t>(*fallback) : attribute<int64_t>(name, "an integer");
}

double Call::real(std::string_view name) const {
  const auto fallback = default_of(name);
  return fallback && !attributes_.contains(name) ? parse<float>(*fallback) : attribute<double>(name, "a float");
}

DType Call::dtype(std::string_view name, std::optional<DType> fallback) const {
  if (fallback && !flag(name)) return *fallback;
  if (const std::optional<DType> named = element_type(integer(name))) return *named;
  fail(ErrorKind::Unsupported, "its '{}' asks for {}", name, element_type_name(integer(name)));
}

const std::string& Call::string(std::string_view name) const { return attribute<std::string>(name, "a string"); }

std::vector<std::string> Call::strings(std::string_view name) const {
  return has(name) ? attribute<std::vector<std::string>>(name, "a list of strings") : std::vector<std::string>();
}

std::vector<double> Call::reals(std::string_view name) const {
  std::vector<double> values;
  for (const Expr& value : known(name)) values.push_back(cast(DType::Float64, value)->real);
  return values;
}

void Call::refuse_any(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names)
    if (input(name) != nullptr || flag(name)) fail(ErrorKind::Unsupported, "it uses '{}'", name);
}

const Tensor& Call::tensor(std::string_view name) const { return attribute<Tensor>(name, "a tensor"); }

const model::Graph& Call::subgraph(std::string_view name) const { return *attribute<model::Subgraph>(name, "a graph"); }

std::string_view Call::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  if (!attributes_.contains(name)) return default_of(name).value_or(*choices.begin());
  const auto& chosen = attribute<std::string>(name, "a string");
  // Some exporters write an empty string for the default.
  if (chosen.empty() && default_of(name)) return *default_of(name);
  require(std::ranges::find(choices, chosen) != choices.end(), "its attribute '{}' is '{}', but must be one of: {}",
          name, chosen, join(choices, ", "));
  return chosen;
}

std::vector<Expr> Call::known(std::string_view name) const {
  if (Value* value = input(name)) return scope_->elements_of(value);
  const auto found = attributes_.find(name);
  if (found == attributes_.end()) return {};
  if (const auto* reals = std::get_if<std::vector<double>>(&found->second)) return {reals->begin(), reals->end()};
  return to_shape(attribute<Dims>(name, "a list of numbers"));
}

Shape Call::sizes(std::string_view name) const {
  Shape sizes = known(name);
  for (Expr& size : sizes) {
    require(!is_float(size.dtype()), "its '{}' must hold integers, not {}", name, to_string(size.dtype()));
    size = as_size(size);
  }
  return sizes;
}

Expr Call::size(std::string_view name) const {
  if (input(name) == nullptr) return integer(name);
  const Shape all = sizes(name);
  require(all.size() == 1, "its input '{}' must have one element, not {}", name, all.size());
  return all.front();
}

Dims Call::integers(std::string_view name) const {
  if (input(name) == nullptr) return evaluate(sizes(name), {});
  return scope_->settle(indices(name), text("the input '{}'", name));
}

int64_t Call::axis(std::string_view name, int rank) const { return resolve_axis(name, integer(name), rank); }

Dims Call::axes(std::string_view name, int rank) const {
  Dims axes = integers(name);
  for (int64_t& axis : axes) axis = resolve_axis(name, axis, rank);
  for (const int64_t axis : axes)
    require(std::ranges::count(axes, axis) == 1, "its '{}' names axis {} more than once", name, axis);
  return axes;
}

Dims Call::axes_or_all(std::string_view name, int rank) const {
  Dims given = axes(name, rank);
  return given.empty() ? axis_range(0, rank) : given;
}

Shape Call::symbolic_axes(std::string_view name, int rank) const {
  const Value* given = input(name);
  if (given == nullptr || product(given->shape()) == 0 || ops::known_elements(*given))
    return to_shape(axes(name, rank));
  const auto resolve = [&](const Expr& integer) {
    const Expr axis = ops::from_either_end(integer, rank);
    return required(in_bounds(axis, rank), axis);
  };
  return scope_->elements_of(ops::map(graph(), resolve, indices(name)));
}

Results Call::apply(std::string_view op, Results inputs, model::Attributes attributes) const {
  const std::span<const Operator> versions = versions_of(op);
  if (versions.empty()) fail(ErrorKind::Unsupported, "it includes the unknown operator {}", op);
  return versions.back().lower(Call(*scope_, versions.back(), *node_, std::move(inputs), std::move(attributes)));
}

model::Attributes Call::attributes_but(std::initializer_list<std::string_view> names) const {
  model::Attributes others = attributes_;
  std::erase_if(others, [&](const auto& attribute) { return std::ranges::count(names, attribute.first) > 0; });
  return others;
}

}  // namespace eaves::onnx
