#include "api/profiles.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "runtime/signature.h"

namespace eaves::api {
namespace {

using Inputs = std::span<const model::Declaration>;

std::string list_or_none(const std::set<std::string>& names) {
  return names.empty() ? "none" : join(names, ", ", [](const std::string& name) { return text("'{}'", name); });
}

class Resolver {
 public:
  explicit Resolver(Inputs inputs) : inputs_(inputs) {}

  void set_shape(const std::string& name, const std::vector<SizeRange>& shape) {
    const auto input = std::ranges::find(inputs_, name, &model::Declaration::name);
    if (input == inputs_.end()) {
      std::set<std::string> names;
      for (const model::Declaration& other : inputs_) names.insert(other.name);
      fail(ErrorKind::BadInput, "a shape is given for '{}', which is not an input; the inputs are: {}", name,
           list_or_none(names));
    }
    require(rank_of(*input) == shape.size(), "the shape given for input '{}' has {} axes, but the input has {}", name,
            shape.size(), rank_of(*input));
    for (size_t axis = 0; axis < shape.size(); ++axis) set(*input, axis, shape[axis]);
  }

  void set_dimension(const std::string& name, const SizeRange& range) {
    std::set<std::string> names;
    for (const model::Declaration& input : inputs_) {
      for (size_t axis = 0; axis < rank_of(input); ++axis) {
        const model::Dimension& dimension = (*input.shape)[axis];
        if (dimension.size && dimension.name.empty()) continue;
        const std::string own_name = dimension.name.empty() ? symbol_of(input, axis) : dimension.name;
        names.insert(own_name);
        if (own_name == name) set(input, axis, range);
      }
    }
    require(names.contains(name), "no input has a dimension named '{}'; the named dimensions are: {}", name,
            list_or_none(names));
  }

  const Ranges& ranges() const { return ranges_; }

 private:
  static size_t rank_of(const model::Declaration& input) { return input.shape ? input.shape->size() : 0; }

  void set(const model::Declaration& input, size_t axis, const SizeRange& range) {
    if (range.min < 0 || range.min > range.opt || range.opt > range.max || range.max > kMaxSize)
      fail(ErrorKind::Usage,
           "axis {} of input '{}' is given the range {},{},{}; it must be 0 <= MIN <= OPT <= MAX <= {}", axis,
           input.name, range.min, range.opt, range.max, kMaxSize);
    if (const std::optional<int64_t> fixed = (*input.shape)[axis].size) {
      require(
          range == *fixed,
          "axis {} of input '{}' is fixed at {}, but is given as {}; keep that size, or build from a model in which "
          "it is free",
          axis, input.name, *fixed, to_string(range));
      return;
    }
    const auto [known, is_new] = ranges_.emplace(symbol_of(input, axis), range);
    require(is_new || known->second == range,
            "the dimension '{}' is given as both {},{},{} and, at axis {} of input '{}', {},{},{}; make them agree",
            known->first, known->second.min, known->second.opt, known->second.max, axis, input.name, range.min,
            range.opt, range.max);
  }

  Inputs inputs_;
  Ranges ranges_;
};

/// Calls `visit(input, axis, symbol)` for each free size.
template <class Visit>
void for_each_free_size(const Graph& graph, const Visit& visit) {
  for (const Value* input : graph.inputs())
    for (size_t axis = 0; axis < input->shape().size(); ++axis)
      if (const Expr& size = input->shape()[axis]; !size.is_constant()) visit(*input, axis, size->name);
}

bool is_called_batch(std::string name) {
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  // A size without a name of its own is named after its input.
  return name.find("batch") != std::string::npos && !name.ends_with(']');
}

}  // namespace

std::string symbol_of(const model::Declaration& input, size_t axis) {
  const std::string& given = (*input.shape)[axis].name;
  const std::string name = given.empty() ? text("{}[{}]", input.name, axis) : given;
  return name.starts_with('%') ? '\\' + name : name;
}

Ranges resolve(const Profile& profile, Inputs inputs) {
  Resolver resolver(inputs);
  for (const auto& [name, range] : profile.dims) resolver.set_dimension(name, range);
  for (const auto& [name, shape] : profile.shapes) resolver.set_shape(name, shape);
  return resolver.ranges();
}

std::vector<model::Declaration> declarations_of(const Network& network) {
  std::vector<model::Declaration> declarations;
  for (const Value* input : network.graph.inputs()) {
    std::vector<model::Dimension> shape;
    for (const Expr& size : input->shape())
      shape.push_back({size.constant(), network.axis_name(input->name, shape.size())});
    declarations.push_back({input->name, input->dtype(), std::move(shape)});
  }
  return declarations;
}

UnsetSizes unset_sizes(const Graph& graph, const Ranges& given) {
  UnsetSizes unset;
  for_each_free_size(graph, [&](const Value& /*input*/, size_t axis, const std::string& symbol) {
    if (given.contains(symbol)) return;
    if (std::ranges::count(unset.symbols, symbol) == 0) unset.symbols.push_back(symbol);
    unset.are_batches = unset.are_batches && (axis == 0 || is_called_batch(symbol));
  });
  return unset;
}

Ranges complete(const Graph& graph, const Ranges& given,
                const std::function<SizeRange(const std::string&)>& otherwise) {
  Ranges ranges;
  for_each_free_size(graph, [&](const Value& /*input*/, size_t /*axis*/, const std::string& symbol) {
    ranges[symbol] = given.contains(symbol) ? given.at(symbol) : otherwise(symbol);
  });
  return ranges;
}

Profile profile_of(const Network& network, const Ranges& ranges) {
  Profile profile;
  for_each_free_size(network.graph, [&](const Value& input, size_t axis, const std::string& symbol) {
    if (const std::string name = network.axis_name(input.name, axis); !name.empty())
      profile.dims[name] = ranges.at(symbol);
    std::vector<SizeRange> shape;
    for (const Expr& size : input.shape()) shape.push_back(size.is_constant() ? size.value() : ranges.at(size->name));
    profile.shapes[input.name] = std::move(shape);
  });
  return profile;
}

std::string describe(const Ranges& ranges) {
  return join(ranges, ", ", [](const auto& entry) { return text("{}={}", entry.first, to_string(entry.second)); });
}

}  // namespace eaves::api
