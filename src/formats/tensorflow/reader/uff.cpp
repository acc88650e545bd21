// UFF keeps TensorFlow's layouts and weights, so each of its nodes is one or two of TensorFlow's.
#include <cctype>

#include "base/ceilings.h"
#include "base/elements.h"
#include "base/fail.h"
#include "formats/tensorflow/reader/readers.h"

namespace eaves::tensorflow {
namespace {

using Entries = std::map<std::string_view, std::string_view>;

/// The fields of a Data message.
enum : uint8_t {
  kString = 1,
  kReal = 3,
  kReals = 4,
  kFlag = 5,
  kInteger = 7,
  kIntegers = 8,
  kBlob = 9,
  kReference = 100,
  kType = 101,
  kOrders = 104,
};

/// The operators that differ from TensorFlow's by more than a capital.
constexpr std::pair<std::string_view, std::string_view> kFunctions[] = {
    {"div", "RealDiv"}, {"min", "Minimum"}, {"max", "Maximum"}};

std::string capitalised(std::string word) {
  if (!word.empty()) word[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(word[0])));
  return word;
}

/// TensorFlow's code for one of UFF's types, or 0.
int64_t type_code(int64_t uff) {
  constexpr std::pair<int64_t, int64_t> kCodes[] = {{0x10008, 6}, {0x10010, 5},  {0x10020, 3},
                                                    {0x10040, 9}, {0x20010, 19}, {0x20020, 1}};
  const auto* found = std::ranges::find(kCodes, uff, &std::pair<int64_t, int64_t>::first);
  return found != std::end(kCodes) ? found->second : 0;
}

/// Turns one node into TensorFlow's. The last of those has its name.
class Translator {
 public:
  Translator(model::Graph& graph, const Fields& node, const Entries& shared, const Owner& owner)
      : graph_(graph), shared_(shared), owner_(owner) {
    enum : uint8_t { kId = 1, kInputs, kOperation, kFields };
    node_.name = node.bytes(kId);
    node_.op = node.bytes(kOperation);
    for (const std::string_view input : node.all(kInputs)) node_.inputs.emplace_back(input);
    fields_ = node.map(kFields);
    for (const auto& [name, bytes] : fields_) keep_attribute(name);
  }

  void translate() {
    const std::string op = node_.op;
    const std::string function(field("func").bytes(kString));
    if (op == "MarkOutput") {
      for (const std::string& input : node_.inputs) graph_.outputs.push_back({.name = input});
      return;
    }
    if (op == "Input") input();
    if (op == "Const") constant();
    if (op == "Conv" || op == "ConvTranspose" || op == "Pool") window(function);
    if (op == "FullyConnected") product();
    if (op == "Flatten") flatten();
    if (op == "Binary" || op == "Unary" || op == "Activation" || op == "Reduce") node_.op = capitalised(function);
    for (const auto& [own, theirs] : kFunctions)
      if (op == "Binary" && function == own) node_.op = theirs;
    if (op == "Reduce") node_.attributes["keep_dims"] = field("keepdims").integer(kFlag);
    if (op == "Reduce") append_input(integers("axes"));
    if (op == "Transpose") append_input(integers("permutation"));
    if (op == "Squeeze") node_.attributes["squeeze_dims"] = integers("axes");
    if (is_one_of(op, {"ArgMax", "ArgMin", "Concat", "ExpandDims", "GatherV2"})) append_input({integer("axis")});
    if (op == "Concat") node_.op = "ConcatV2";
    if (op == "Stack") node_.op = "Pack";
    if (op == "Softmax" && integer("axis") != 0) refuse(text("a Softmax along axis {}", integer("axis")));
    if (op == "BatchNorm") normalisation();
    if (op == "LRN") node_.attributes["depth_radius"] = integer("window_size");
    if (op == "LRN")
      node_.attributes["bias"] = attribute_of<double>(node_, "k") ? *attribute_of<double>(node_, "k") : 1.0;
    if (op.starts_with('_')) node_.op = op.substr(1);
    graph_.nodes.push_back(std::move(node_));
  }

 private:
  [[noreturn]] void refuse(std::string_view what) const {
    fail(ErrorKind::Unsupported, "node '{}' is {}; give the frozen graph that the file was made from", node_.name,
         what);
  }

  Fields field(std::string_view name) const {
    constexpr int kMostHops = 8;
    const auto found = fields_.find(name);
    Fields data(found != fields_.end() ? found->second : "");
    for (int hops = 0; data.has(kReference); ++hops) {
      const auto target = shared_.find(data.bytes(kReference));
      require(target != shared_.end() && hops < kMostHops, "the file is damaged: node '{}' lacks its '{}'", node_.name,
              name);
      data = Fields(target->second);
    }
    return data;
  }

  int64_t integer(std::string_view name) const { return field(name).integer(kInteger); }
  Dims integers(std::string_view name) const { return field(name).message(kIntegers).integers(1); }

  /// Many fields are TensorFlow's attributes already. Graph surgery appends a type to their names.
  void keep_attribute(std::string_view name) {
    const Fields data = field(name);
    model::Attribute& attribute = node_.attributes[std::string(name.substr(0, name.rfind("_u_")))];
    std::string_view string = data.bytes(kString);
    if (string.size() > 2 && string.starts_with("b'")) string = string.substr(2, string.size() - 3);
    if (data.has(kString)) attribute = std::string(string);
    if (const std::vector<double> real = data.doubles(kReal); !real.empty()) attribute = real.back();
    if (data.has(kReals)) attribute = data.message(kReals).doubles(1);
    if (data.has(kFlag) || data.has(kInteger)) attribute = data.integer(data.has(kFlag) ? kFlag : kInteger);
    if (data.has(kIntegers)) attribute = integers(name);
    if (data.has(kType)) attribute = type_code(data.integer(kType));
  }

  /// For each stored axis of an input, its place in the order N, C, spatial or K, C, spatial.
  Dims order_of(size_t input) const {
    const std::vector<std::string_view> orders = field("inputs_orders").message(kOrders).all(1);
    return input < orders.size() ? Fields(orders[input]).message(1).message(2).integers(1) : Dims();
  }

  bool has_channels_first() const {
    const Dims order = order_of(0);
    if (std::ranges::count(order, INT32_MIN) != 0) refuse("stored with its spatial axes reversed");
    return order.size() > 2 && order[1] == 1;
  }

  std::string add(std::string op, std::vector<std::string> inputs, model::Attributes attributes = {}) {
    const std::string name = text("{}/{}#{}", node_.name, op, graph_.nodes.size());
    graph_.nodes.push_back(
        {.name = name, .op = std::move(op), .inputs = std::move(inputs), .attributes = std::move(attributes)});
    return name;
  }

  std::string add_integers(const Dims& values) {
    return add("Const", {}, {{"value", tensor_of_integers(DType::Int32, {std::ssize(values)}, values)}});
  }

  void append_input(const Dims& values) { node_.inputs.push_back(add_integers(values)); }

  void expect_inputs(size_t count) const {
    require(node_.inputs.size() >= count, "the file is damaged: node '{}' has too few inputs", node_.name);
  }

  int64_t type() const { return fields_.contains("dtype") ? type_code(field("dtype").integer(kType)) : 1; }

  void input() {
    const Dims shape = integers("shape");
    declare_input(graph_, node_, node_.name, type(), shape.empty() ? std::nullopt : std::optional(shape));
  }

  void constant() {
    const std::optional<DType> dtype = dtype_of(type());
    node_.attributes["value"] = dtype ? tensor_in_place(*dtype, integers("shape"), field("values").bytes(kBlob), owner_)
                                      : model::Opaque{"constant of a type that UFF cannot hold"};
  }

  void window(std::string_view function) {
    const bool channels_first = has_channels_first();
    const bool is_transposed = node_.op == "ConvTranspose";
    expect_inputs(is_transposed ? 3 : node_.op == "Conv" ? 2 : 1);
    const auto for_all_axes = [&](Dims spatial, int64_t other) {
      if (spatial.empty()) spatial.assign(2, other);
      spatial.insert(channels_first ? spatial.begin() : spatial.end(), other);
      spatial.insert(spatial.begin(), other);
      return spatial;
    };
    Dims margins;
    for (const int64_t margin : for_all_axes(integers("padding"), 0)) margins.insert(margins.end(), 2, margin);
    const bool is_padded = std::ranges::any_of(margins, [](int64_t margin) { return margin != 0; });
    const bool is_same = field("implicit_padding").bytes(kString) == "same";
    node_.attributes = {{"data_format", channels_first ? "NCHW" : "NHWC"},
                        {"padding", is_same         ? "SAME"
                                    : is_transposed ? "EXPLICIT"
                                                    : "VALID"},
                        {"explicit_paddings", margins},
                        {"ksize", for_all_axes(integers("kernel"), 1)},
                        {"strides", for_all_axes(integers("strides"), 1)},
                        {"dilations", for_all_axes(integers("dilation"), 1)}};
    // This padding was a Pad node: its zeros take part in a maximum, and count in a mean.
    if (is_padded && !is_transposed) node_.inputs[0] = add("Pad", {node_.inputs[0], add_integers(margins)});
    if (node_.op == "Pool") {
      node_.op = capitalised(std::string(function)) + "Pool";
      return;
    }
    const Dims filter_order = order_of(1);
    if (!filter_order.empty() && filter_order[0] == 0)
      node_.inputs[1] =
          add("Transpose", {node_.inputs[1], add_integers(is_transposed ? Dims{2, 3, 0, 1} : Dims{2, 3, 1, 0})});
    const bool is_depthwise = integer("number_groups") > 1 && (filter_order.empty() || filter_order[0] != 0);
    node_.op = is_transposed ? "Conv2DBackpropInput" : is_depthwise ? "DepthwiseConv2dNative" : "Conv2D";
    if (is_transposed) std::swap(node_.inputs[0], node_.inputs[2]);
  }

  void product() {
    node_.op = "MatMul";
    node_.attributes = {{"transpose_a", int64_t{order_of(0) == Dims{1, 0}}},
                        {"transpose_b", int64_t{order_of(1) == Dims{0, 1}}}};
  }

  void flatten() {
    expect_inputs(1);
    const std::string batch = add("Slice", {add("Shape", {node_.inputs[0]}), add_integers({0}), add_integers({1})});
    node_.op = "Reshape";
    node_.inputs = {node_.inputs[0], add("ConcatV2", {batch, add_integers({-1}), add_integers({0})})};
  }

  void normalisation() {
    node_.op = "FusedBatchNorm";
    node_.attributes["is_training"] = int64_t{0};
    node_.attributes["data_format"] = has_channels_first() ? "NCHW" : "NHWC";
  }

  model::Graph& graph_;
  const Entries& shared_;
  const Owner& owner_;
  model::Node node_;
  Entries fields_;
};

}  // namespace

Model read_uff(const Fields& file, const Owner& owner) {
  enum : uint8_t { kGraph = 4, kSharedData = 5 };
  constexpr uint32_t kNode = 2;
  Model model{.format = std::string(kFormat), .producer = "UFF"};
  const Entries shared = file.map(kSharedData);
  const std::vector<std::string_view> nodes = file.message(kGraph).all(kNode);
  check_node_count(std::ssize(nodes));
  for (const std::string_view node : nodes) Translator(model.graph, Fields(node), shared, owner).translate();
  return model;
}

}  // namespace eaves::tensorflow
