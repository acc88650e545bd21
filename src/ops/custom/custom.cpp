// The node's own attributes are stored as "value.NAME", and the two kinds that Attributes lacks as "reals.NAME" (a
// tensor) and "strings.NAME" (each with a zero byte after it).
#include "ops/custom.h"

#include "base/elements.h"
#include "base/fail.h"

namespace eaves::ops {
namespace {

void store(Attributes& stored, const std::string& name, const OperatorAttribute& attribute) {
  std::visit(
      [&]<class T>(const T& value) {
        if constexpr (std::same_as<T, std::vector<double>>)
          stored.set("reals." + name, tensor_of_reals(DType::Float64, {std::ssize(value)}, value));
        else if constexpr (std::same_as<T, std::vector<std::string>>)
          stored.set("strings." + name, join(value, "", [](const std::string& item) { return item + '\0'; }));
        else
          stored.set("value." + name, value);
      },
      attribute);
}

std::vector<std::string> split_at_zeros(std::string_view joined) {
  std::vector<std::string> items;
  while (!joined.empty())
    joined.remove_prefix(std::min(items.emplace_back(joined.substr(0, joined.find('\0'))).size() + 1, joined.size()));
  return items;
}

OperatorAttributes own_attributes(const Attributes& stored) {
  OperatorAttributes attributes;
  for (const auto& [key, attribute] : stored) {
    const std::string name = key.substr(key.find('.') + 1);
    if (key.starts_with("reals.")) attributes[name] = reals_of(stored.get<Tensor>(key));
    if (key.starts_with("strings.")) attributes[name] = split_at_zeros(stored.get<std::string>(key));
    if (!key.starts_with("value.")) continue;
    std::visit(
        [&]<class T>(const T& value) {
          if constexpr (!std::same_as<T, Expr> && !std::same_as<T, Shape>) attributes[name] = value;
        },
        attribute);
  }
  return attributes;
}

std::vector<TensorType> infer(const Node& node) {
  std::vector<TensorType> types;
  for (const std::string& name : split_at_zeros(node.attributes.get<std::string>("dtypes"))) {
    const std::optional<DType> dtype = parse_dtype(name);
    require(dtype.has_value(), "'{}' is not an element type", name);
    types.push_back({*dtype, node.attributes.get<Shape>(text("shape.{}", types.size()))});
  }
  require(!types.empty(), "a custom operator needs an output");
  return types;
}

std::shared_ptr<const CustomOperator> host_definition(const Node& node) {
  const auto& name = node.attributes.get<std::string>("operator");
  const auto version = node.attributes.get<int64_t>("version");
  std::shared_ptr<const CustomOperator> definition = find_custom(name);
  if (definition == nullptr || !definition->host)
    fail(ErrorKind::Unsupported,
         "the custom operator '{}' must run on the host here, and this program has registered no host function for it; "
         "call register_operator() with one first{}",
         name, CustomKernel::from(node.attributes) ? ", or use a GPU, for which the engine holds its kernel" : "");
  if (definition->version != version)
    fail(ErrorKind::Unsupported,
         "the engine was built with version {} of the custom operator '{}', but version {} is registered; register "
         "that one, or build the model again",
         version, name, definition->version);
  return definition;
}

std::vector<Tensor> evaluate(const Node& node, std::span<const Tensor> inputs, const Bindings& sizes) {
  std::vector<Tensor> aligned;
  for (const Tensor& input : inputs) aligned.push_back(input.aligned());
  std::vector<Tensor> results = host_definition(node)->host(aligned, own_attributes(node.attributes));
  require(results.size() == node.outputs.size(), "its host function returns {} tensors, but `infer` promised {}",
          results.size(), node.outputs.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const Dims shape = eaves::evaluate(node.outputs[i]->shape(), sizes);
    require(results[i].dtype() == node.outputs[i]->dtype() && results[i].shape() == shape,
            "its host function returns {}{} as output {}, but `infer` promised {}{}", to_string(results[i].dtype()),
            to_string(results[i].shape()), i, to_string(node.outputs[i]->dtype()), to_string(shape));
  }
  return results;
}

bool is_registered_source(const Node& node, const std::string& source) {
  const std::shared_ptr<const CustomOperator> definition = find_custom(node.attributes.get<std::string>("operator"));
  if (definition == nullptr || !definition->cuda) return false;
  OperatorNode use{.attributes = own_attributes(node.attributes)};
  for (const Value* input : node.inputs) use.inputs.push_back({operand_type_of(*input)});
  return definition->cuda(use).source == source;
}

template <class Kernel, class Visit>
void for_each_field(Kernel& kernel, const Visit& visit) {
  visit("cuda.source", kernel.source);
  visit("cuda.name", kernel.name);
  visit("cuda.grid", kernel.grid);
  visit("cuda.block", kernel.block);
  visit("cuda.scalars", kernel.scalars);
  visit("cuda.shared_bytes", kernel.shared_bytes);
}

}  // namespace

const Primitive kCustom{.name = "custom", .infer = infer, .evaluate = evaluate};

std::optional<CustomKernel> CustomKernel::from(const Attributes& attributes) {
  if (attributes.find("cuda.name") == nullptr) return std::nullopt;
  CustomKernel kernel;
  for_each_field(kernel, [&]<class T>(const char* name, T& field) { field = attributes.get<T>(name); });
  require(kernel.grid.size() == 3 && kernel.block.size() == 3, "a kernel's grid and block have three sizes each");
  return kernel;
}

void CustomKernel::add_to(Attributes& attributes) const {
  for_each_field(*this, [&](const char* key, const auto& field) { attributes.set(key, field); });
}

OperandType operand_type_of(const Value& value) {
  OperandType type{value.dtype()};
  for (const Expr& size : value.shape()) type.shape.push_back(size_of(size));
  return type;
}

std::vector<Value*> custom(Graph& graph, const CustomOperator& definition, std::vector<Value*> inputs,
                           const OperatorAttributes& attributes, std::span<const TensorType> results,
                           const std::optional<CustomKernel>& kernel) {
  const auto dtype_of = [](const TensorType& type) { return std::string(to_string(type.dtype)) + '\0'; };
  Attributes stored{
      {"operator", definition.name}, {"version", int64_t{definition.version}}, {"dtypes", join(results, "", dtype_of)}};
  for (size_t i = 0; i < results.size(); ++i) stored.set(text("shape.{}", i), results[i].shape);
  for (const auto& [name, attribute] : attributes) store(stored, name, attribute);
  if (kernel) kernel->add_to(stored);
  return graph.add_node(kCustom, std::move(inputs), std::move(stored))->outputs;
}

void check_host_functions(const Graph& graph) {
  for (const Node* node : graph.nodes()) {
    if (node->is(kCustom)) host_definition(*node);
    for (const Graph& region : node->regions) check_host_functions(region);
  }
}

void check_kernel_sources(const Graph& graph) {
  for (const Node* node : graph.nodes()) {
    if (const auto kernel = node->is(kCustom) ? CustomKernel::from(node->attributes) : std::nullopt)
      require(is_registered_source(*node, kernel->source),
              "{} holds CUDA source that this program has not registered, and --replan always runs no code from the "
              "file; register its operator, or use --replan auto if you trust the engine",
              describe(*node));
    for (const Graph& region : node->regions) check_kernel_sources(region);
  }
}

}  // namespace eaves::ops
