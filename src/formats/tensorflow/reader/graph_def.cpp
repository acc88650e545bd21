// GraphDef: nodes, attributes, tensors and functions.
#include <cstring>

#include "base/ceilings.h"
#include "base/elements.h"
#include "base/fail.h"
#include "formats/tensorflow/reader/readers.h"

namespace eaves::tensorflow {
namespace {

/// No file can spell out a larger tensor.
constexpr size_t kMostBytes = size_t{2} << 30;
/// A few bytes of a file can stand for gigabytes of one number. Zeros cost nothing until they are read.
constexpr size_t kMostBytesRepeated = size_t{1} << 30;

/// A constant whose last bytes are still to be filled with the element before them.
struct Repetition {
  Tensor tensor;
  size_t bytes;

  void fill() {
    const size_t width = byte_size(tensor.dtype(), 1);
    std::byte* const rest = tensor.mutable_data() + (tensor.byte_size() - bytes);
    for (size_t filled = 0; filled < bytes; filled = 2 * filled + width)
      std::memcpy(rest + filled, rest - width, std::min(filled + width, bytes - filled));
  }
};

/// The file that is being read, and what its parts have cost so far.
struct Reading {
  const Owner& owner;
  int64_t nodes = 0;
  size_t bytes_repeated = 0;
  std::vector<Repetition> repetitions;  ///< They wait until the whole file is known to be within the limit.
};

std::vector<std::string> strings_of(const std::vector<std::string_view>& views) { return {views.begin(), views.end()}; }

/// Nothing for a shape that no tensor has.
std::optional<size_t> bytes_in(DType dtype, const Dims& shape) {
  double bytes = bit_width(dtype) / 8.0;
  for (const int64_t size : shape) {
    if (size < 0 || size > kMaxSize) return std::nullopt;
    bytes *= static_cast<double>(std::max<int64_t>(size, 1));
  }
  return bytes < 0x1p52 ? std::optional(byte_size(dtype, element_count(shape))) : std::nullopt;
}

model::Opaque damaged(const Dims& shape) { return {text("damaged tensor of shape {}", to_string(shape))}; }

/// The elements that a TensorProto lists one by one, as a vector.
Tensor listed_elements(const Fields& tensor, DType dtype) {
  enum : uint8_t { kFloat = 5, kDouble = 6, kInt = 7, kInt64 = 10, kBool = 11, kHalf = 13, kUInt32 = 16, kUInt64 = 17 };
  const auto reals = [&](const std::vector<double>& all) { return tensor_of_reals(dtype, {std::ssize(all)}, all); };
  const auto integers = [&](uint32_t field, DType as) {
    const std::vector<int64_t> all = tensor.integers(field);
    return tensor_of_integers(as, {std::ssize(all)}, all);
  };
  switch (dtype) {
    case DType::Float32: return reals(tensor.floats(kFloat));
    case DType::Float64: return reals(tensor.doubles(kDouble));
    case DType::Float16:
    case DType::BFloat16: return integers(kHalf, DType::UInt16);
    case DType::Int64: return integers(kInt64, dtype);
    case DType::Bool: return integers(kBool, dtype);
    case DType::UInt32: return integers(kUInt32, dtype);
    case DType::UInt64: return integers(kUInt64, dtype);
    default: return integers(kInt, dtype);
  }
}

model::Attribute read_tensor(const Fields& tensor, Reading& reading) {
  enum : uint8_t { kType = 1, kShape = 2, kContent = 4, kStrings = 8, kComplex = 9 };
  if (tensor.integer(kType) == kStringCode) return strings_of(tensor.all(kStrings));
  if (tensor.floats(kComplex).size() == 2 && read_shape(tensor.message(kShape)) == Dims())
    return tensor.floats(kComplex);
  const std::optional<DType> dtype = dtype_of(tensor.integer(kType));
  if (!dtype) return model::Opaque{describe_type(tensor.integer(kType))};
  const Dims shape = read_shape(tensor.message(kShape)).value_or(Dims{-1});
  if (!tensor.bytes(kContent).empty()) return tensor_in_place(*dtype, shape, tensor.bytes(kContent), reading.owner);

  // The last element listed stands for all the rest, and none for zeros.
  const Tensor listed = listed_elements(tensor, *dtype);
  const std::optional<size_t> bytes = bytes_in(*dtype, shape);
  if (!bytes) return damaged(shape);
  if (*bytes > kMostBytes)
    return model::Opaque{text("tensor of shape {}, too large to be given by one number", to_string(shape))};
  const size_t given = std::min(listed.byte_size(), *bytes);
  const size_t repeated = given > 0 ? *bytes - given : 0;
  require((reading.bytes_repeated += repeated) <= kMostBytesRepeated,
          "its constants repeat single numbers over more than {}; make them with Fill instead",
          describe_bytes(kMostBytesRepeated));
  Tensor whole(*dtype, shape);
  std::copy_n(listed.data(), given, whole.mutable_data());
  if (repeated > 0) reading.repetitions.push_back({whole, repeated});
  return whole;
}

model::Attribute read_attribute(const Fields& value, Reading& reading) {
  enum : uint8_t { kList = 1, kString, kInteger, kFloat, kFlag, kType, kShape, kTensor, kListedFunction, kFunction };
  const auto name_of = [](std::string_view function) { return std::string(Fields(function).bytes(1)); };
  if (value.has(kString)) return std::string(value.bytes(kString));
  if (value.has(kTensor)) return read_tensor(value.message(kTensor), reading);
  if (value.has(kFunction)) return name_of(value.bytes(kFunction));
  if (const std::vector<double> real = value.floats(kFloat); !real.empty()) return real.back();
  for (const uint32_t field : {kInteger, kFlag, kType})
    if (value.has(field)) return value.integer(field);
  if (value.has(kShape)) {
    if (std::optional<Dims> shape = read_shape(value.message(kShape))) return *std::move(shape);
    return model::Opaque{"shape of unknown rank"};
  }
  const Fields list = value.message(kList);
  if (list.has(kString)) return strings_of(list.all(kString));
  if (list.has(kFloat)) return list.floats(kFloat);
  if (!list.has(kListedFunction)) return list.integers(list.has(kType) ? kType : list.has(kFlag) ? kFlag : kInteger);
  std::vector<std::string> functions;
  std::ranges::transform(list.all(kListedFunction), std::back_inserter(functions), name_of);
  return functions;
}

std::vector<model::Node> read_nodes(const std::vector<std::string_view>& messages, Reading& reading) {
  enum : uint8_t { kName = 1, kOp = 2, kInput = 3, kAttribute = 5 };
  check_node_count(reading.nodes += std::ssize(messages));
  std::vector<model::Node> nodes;
  nodes.reserve(messages.size());
  for (const std::string_view message : messages) {
    const Fields fields(message);
    model::Node& node = nodes.emplace_back();
    node.name = fields.bytes(kName);
    node.op = fields.bytes(kOp);
    node.inputs = strings_of(fields.all(kInput));
    for (const auto& [name, value] : fields.map(kAttribute))
      if (!name.starts_with('_')) node.attributes.emplace(name, read_attribute(Fields(value), reading));
  }
  return nodes;
}

/// The body's outputs are named by the tensors that it returns.
model::Function read_function(const Fields& definition, Reading& reading) {
  enum : uint8_t { kSignature = 1, kNode = 3, kReturns = 4 };
  enum : uint8_t { kName = 1, kParameter = 2, kResult = 3 };
  const Fields signature = definition.message(kSignature);
  model::Function function{.name = std::string(signature.bytes(kName))};
  function.body.nodes = read_nodes(definition.all(kNode), reading);
  for (const std::string_view parameter : signature.all(kParameter))
    function.body.inputs.push_back({.name = std::string(Fields(parameter).bytes(kName))});
  auto returns = definition.map(kReturns);
  for (const std::string_view result : signature.all(kResult))
    function.body.outputs.push_back({.name = std::string(returns[Fields(result).bytes(kName)])});
  return function;
}

}  // namespace

std::optional<Dims> read_shape(const Fields& shape) {
  enum : uint8_t { kAxis = 2, kUnknownRank = 3 };
  if (shape.integer(kUnknownRank) != 0) return std::nullopt;
  Dims sizes;
  for (const std::string_view axis : shape.all(kAxis)) sizes.push_back(Fields(axis).integer(1));
  return sizes;
}

model::Attribute tensor_in_place(DType dtype, const Dims& shape, std::string_view bytes, const Owner& owner) {
  if (bytes_in(dtype, shape) != bytes.size()) return damaged(shape);
  return Tensor::borrow(dtype, shape, bytes.data(), owner);
}

Model read_graph_def(const Fields& graph, const Owner& owner) {
  enum : uint8_t { kNode = 1, kLibrary = 2, kVersions = 4 };
  constexpr int64_t kFirstWithScalarPlaceholders = 22;
  Model model{.format = std::string(kFormat), .producer = "TensorFlow"};
  Reading reading{owner};
  model.graph.nodes = read_nodes(graph.all(kNode), reading);
  for (const std::string_view function : graph.message(kLibrary).all(1))
    model.functions.push_back(read_function(Fields(function), reading));
  std::ranges::for_each(reading.repetitions, &Repetition::fill);
  fill_tables(model);

  // Freezing resets the version to 0, which therefore says nothing.
  const int64_t version = graph.message(kVersions).integer(1);
  if (version > 0 && version < kFirstWithScalarPlaceholders)
    for (model::Node& node : model.graph.nodes)
      if (const auto* shape = attribute_of<Dims>(node, "shape"); node.op == "Placeholder" && shape && shape->empty())
        node.attributes.erase("shape");
  return model;
}

Nodes nodes_by_name(model::Graph& graph) {
  Nodes nodes;
  for (model::Node& node : graph.nodes) nodes.emplace(node.name, &node);
  return nodes;
}

void declare_input(model::Graph& graph, model::Node& node, const std::string& name, int64_t type,
                   const std::optional<Dims>& shape) {
  node.op = "Placeholder";
  node.inputs.clear();
  node.outputs = {name};
  model::Declaration& input = graph.inputs.emplace_back();
  input.name = name;
  input.type = model::Opaque{describe_type(type)};
  if (const std::optional<DType> dtype = dtype_of(type)) input.type = *dtype;
  if (!shape) return;
  input.shape.emplace();
  for (const int64_t size : *shape) input.shape->push_back({.size = size >= 0 ? std::optional(size) : std::nullopt});
}

void declare_placeholders(model::Graph& graph) {
  for (model::Node& node : graph.nodes) {
    if (node.op != "Placeholder" && node.op != "PlaceholderV2") continue;
    const auto* type = attribute_of<int64_t>(node, "dtype");
    const auto* shape = attribute_of<Dims>(node, "shape");
    declare_input(graph, node, node.name, type != nullptr ? *type : 0,
                  shape != nullptr ? std::optional(*shape) : std::nullopt);
  }
}

}  // namespace eaves::tensorflow
