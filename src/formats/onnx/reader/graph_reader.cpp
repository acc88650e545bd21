#include "formats/onnx/reader/graph_reader.h"

#include <unordered_set>
#include <utility>

#include "base/ceilings.h"
#include "base/fail.h"
#include "formats/onnx/element_types.h"
#include "formats/onnx/reader/tensor_reader.h"

namespace eaves::onnx {
namespace {

/// Far beyond any exporter's output, and far short of exhausting a thread's stack.
constexpr int kMaxNesting = 64;

/// The standard domain has two spellings.
std::string canonical_domain(std::string domain) { return domain == "ai.onnx" ? "" : std::move(domain); }

/// What exporters write for a size that they have no name for. Two of these need not be equal.
bool is_placeholder(std::string_view name) { return name == "?" || name == "*" || name == "None" || name == "-1"; }

model::Dimension read_dimension(Message message) {
  enum : uint8_t { kValue = 1, kParam = 2 };
  model::Dimension dimension;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(kValue):
        // Some exporters write -1 for a free size.
        if (const int64_t size = message.get_int64(); size >= 0) dimension.size = size;
        break;
      case delimited(kParam): dimension.name = message.get_string(); break;
      default: message.skip();
    }
  }
  if (is_placeholder(dimension.name)) dimension.name.clear();
  return dimension;
}

std::vector<model::Dimension> read_shape(Message message) {
  enum : uint8_t { kDim = 1 };
  std::vector<model::Dimension> shape;
  while (message.next(kDim, protozero::pbf_wire_type::length_delimited))
    shape.push_back(read_dimension(message.get_message()));
  return shape;
}

void read_tensor_type(Message message, model::Declaration& declaration) {
  enum : uint8_t { kElemType = 1, kShape = 2 };
  int64_t code = 0;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(kElemType): code = message.get_int64(); break;
      case delimited(kShape): declaration.shape = read_shape(message.get_message()); break;
      default: message.skip();
    }
  }
  if (const std::optional<DType> dtype = element_type(code)) {
    declaration.type = *dtype;
  } else if (code != 0) {
    declaration.type = model::Opaque{element_type_name(code) + " tensor"};
  }
}

/// The TypeProto of what a sequence or an optional holds.
Message held_type(Message container) {
  enum : uint8_t { kElemType = 1 };
  return container.next(kElemType, protozero::pbf_wire_type::length_delimited) ? container.get_message() : Message();
}

void read_sequence_type(Message message, model::Declaration& declaration) {
  enum : uint8_t { kTensor = 1 };
  declaration.type = model::Opaque{"sequence"};
  model::Declaration item;
  if (Message held = held_type(message); held.next(kTensor, protozero::pbf_wire_type::length_delimited))
    read_tensor_type(held.get_message(), item);
  if (const auto* dtype = std::get_if<DType>(&item.type)) declaration.item_type = *dtype;
}

void read_type(Message message, model::Declaration& declaration) {
  enum : uint8_t { kTensor = 1, kSequence = 4, kMap = 5, kSparseTensor = 8, kOptional = 9 };
  while (message.next()) {
    switch (message.tag_and_type()) {
      case delimited(kTensor): read_tensor_type(message.get_message(), declaration); continue;
      case delimited(kSequence): read_sequence_type(message.get_message(), declaration); continue;
      case delimited(kMap): declaration.type = model::Opaque{"map"}; break;
      case delimited(kSparseTensor): declaration.type = model::Opaque{"sparse tensor"}; break;
      case delimited(kOptional):
        if (std::exchange(declaration.is_optional, true)) break;
        read_type(held_type(message.get_message()), declaration);
        continue;
      default: break;
    }
    message.skip();
  }
}

model::Declaration read_declaration(Message message) {
  enum : uint8_t { kName = 1, kType = 2 };
  enum : uint8_t { kTensor = 1 };
  model::Declaration declaration;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case delimited(kName): declaration.name = message.get_string(); break;
      case delimited(kType): {
        const Message type = Message(message).get_message();
        read_type(type, declaration);
        const bool is_plain = std::holds_alternative<DType>(declaration.type) && Message(type).next(kTensor);
        is_plain ? message.skip() : keep(message, declaration.unread);
        break;
      }
      default: keep(message, declaration.unread);
    }
  }
  return declaration;
}

/// A sparse tensor goes by the name of its values.
std::string read_sparse_name(Message message) {
  enum : uint8_t { kValues = 1, kName = 8 };
  if (!message.next(kValues, protozero::pbf_wire_type::length_delimited)) return {};
  Message values = message.get_message();
  return values.next(kName, protozero::pbf_wire_type::length_delimited) ? values.get_string() : std::string();
}

/// Early IR versions list every initializer as an input too. Later ones mean a default that the caller may override,
/// but an engine is compiled for its weights.
void drop_initialized_inputs(model::Graph& graph) {
  std::unordered_set<std::string_view> initialized;
  for (const model::Initializer& initializer : graph.initializers) initialized.insert(initializer.name);
  std::erase_if(graph.inputs, [&](const model::Declaration& input) { return initialized.contains(input.name); });
}

/// The value of an attribute whose field is absent, as writers may leave a zero or an empty list.
model::Attribute empty_attribute(int64_t type) {
  enum : uint8_t { kFloat = 1, kInt = 2, kString = 3, kFloats = 6, kInts = 7, kStrings = 8, kSparseTensor = 11 };
  switch (type) {
    case kFloat: return 0.0;
    case kInt: return int64_t{0};
    case kString: return std::string();
    case kFloats: return std::vector<double>();
    case kInts: return std::vector<int64_t>();
    case kStrings: return std::vector<std::string>();
    case kSparseTensor: return model::Opaque{"sparse tensor"};
    default: return model::Opaque{text("value of attribute type {}", type)};
  }
}

template <class T>
std::vector<T>& list_in(std::optional<model::Attribute>& value) {
  if (!value || !std::holds_alternative<std::vector<T>>(*value)) value = std::vector<T>();
  return std::get<std::vector<T>>(*value);
}

}  // namespace

std::pair<std::string, int64_t> read_opset(Message message) {
  enum : uint8_t { kDomain = 1, kVersion = 2 };
  std::pair<std::string, int64_t> opset;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case delimited(kDomain): opset.first = canonical_domain(message.get_string()); break;
      case varint(kVersion): opset.second = message.get_int64(); break;
      default: message.skip();
    }
  }
  return opset;
}

size_t GraphReader::count_nodes(Message message, uint32_t field) {
  size_t count = 0;
  for (; message.next(field); message.skip(), ++count) check_node_count(++nodes_counted_);
  return count;
}

model::Graph GraphReader::read_graph(Message message) {
  enum : uint8_t { kNode = 1, kName = 2, kInitializer = 5, kInput = 11, kOutput = 12, kValueInfo = 13, kSparse = 15 };
  require(++depth_ <= kMaxNesting, "its subgraphs nest more than {} deep; flatten its control flow", kMaxNesting);
  model::Graph graph;
  graph.nodes.reserve(count_nodes(message, kNode));
  while (message.next()) {
    switch (message.tag_and_type()) {
      case delimited(kNode): graph.nodes.push_back(read_node(message.get_message())); break;
      case delimited(kName): graph.name = message.get_string(); break;
      case delimited(kInitializer):
        graph.initializers.push_back(read_tensor(message.get_message(), owner_, external_));
        break;
      case delimited(kSparse): {
        const std::string sparse = message.get_string();
        graph.initializers.push_back({read_sparse_name(Message(sparse)), model::Opaque{"sparse tensor", sparse}});
        break;
      }
      case delimited(kInput): graph.inputs.push_back(read_declaration(message.get_message())); break;
      case delimited(kOutput): graph.outputs.push_back(read_declaration(message.get_message())); break;
      case delimited(kValueInfo): graph.intermediates.push_back(read_declaration(message.get_message())); break;
      default: keep(message, graph.unread);
    }
  }
  drop_initialized_inputs(graph);
  --depth_;
  return graph;
}

model::Function GraphReader::read_function(Message message) {
  enum : uint8_t {
    kName = 1,
    kInput = 4,
    kOutput = 5,
    kNode = 7,
    kOpset = 9,
    kDomain = 10,
    kDefault = 11,
    kOverload = 13
  };
  model::Function function;
  function.body.nodes.reserve(count_nodes(message, kNode));
  while (message.next()) {
    switch (message.tag_and_type()) {
      case delimited(kName): function.name = message.get_string(); break;
      case delimited(kInput): function.body.inputs.push_back({.name = message.get_string()}); break;
      case delimited(kOutput): function.body.outputs.push_back({.name = message.get_string()}); break;
      case delimited(kNode): function.body.nodes.push_back(read_node(message.get_message())); break;
      case delimited(kOpset): function.opsets.insert(read_opset(message.get_message())); break;
      case delimited(kDomain): function.domain = canonical_domain(message.get_string()); break;
      case delimited(kDefault): function.defaults.insert(read_attribute(message.get_message())); break;
      case delimited(kOverload): function.overload = message.get_string(); break;
      default: keep(message, function.unread);
    }
  }
  return function;
}

model::Node GraphReader::read_node(Message message) {
  enum : uint8_t { kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5, kDomain = 7, kOverload = 8 };
  model::Node node;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case delimited(kInput): node.inputs.push_back(message.get_string()); break;
      case delimited(kOutput): node.outputs.push_back(message.get_string()); break;
      case delimited(kName): node.name = message.get_string(); break;
      case delimited(kOpType): node.op = message.get_string(); break;
      case delimited(kAttribute): node.attributes.insert(read_attribute(message.get_message())); break;
      case delimited(kDomain): node.domain = canonical_domain(message.get_string()); break;
      case delimited(kOverload): node.overload = message.get_string(); break;
      default: keep(message, node.unread);
    }
  }
  return node;
}

std::pair<std::string, model::Attribute> GraphReader::read_attribute(Message message) {
  enum : uint8_t {
    kName = 1,
    kFloat = 2,
    kInt = 3,
    kString = 4,
    kTensor = 5,
    kGraph = 6,
    kFloats = 7,
    kInts = 8,
    kStrings = 9,
    kType = 20,
    kReference = 21,
  };
  const protozero::data_view whole = message.data();
  std::string name;
  std::string reference;
  int64_t type = 0;
  std::optional<model::Attribute> value;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case delimited(kName): name = message.get_string(); break;
      case varint(kType): type = message.get_int64(); break;
      case delimited(kReference): reference = message.get_string(); break;
      case fixed32(kFloat): value = double{message.get_float()}; break;
      case varint(kInt): value = message.get_int64(); break;
      case delimited(kString): value = message.get_string(); break;
      case delimited(kTensor): value = read_tensor_attribute(message.get_message()); break;
      case delimited(kGraph): value = std::make_shared<const model::Graph>(read_graph(message.get_message())); break;
      case fixed32(kFloats): list_in<double>(value).push_back(message.get_float()); break;
      case delimited(kFloats):
        for (const float element : message.get_packed_float()) list_in<double>(value).push_back(element);
        break;
      case varint(kInts):
      case delimited(kInts): append_integers(message, list_in<int64_t>(value)); break;
      case delimited(kStrings): list_in<std::string>(value).push_back(message.get_string()); break;
      default: message.skip();
    }
  }
  if (!reference.empty()) return {std::move(name), model::AttributeReference{reference, type}};
  if (!value) value = empty_attribute(type);
  if (auto* opaque = std::get_if<model::Opaque>(&*value)) opaque->message = whole.to_string();
  return {std::move(name), std::move(*value)};
}

model::Attribute GraphReader::read_tensor_attribute(Message message) {
  return std::visit([](const auto& value) -> model::Attribute { return value; },
                    read_tensor(message, owner_, external_).value);
}

}  // namespace eaves::onnx
