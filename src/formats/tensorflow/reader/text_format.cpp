// Protobuf's text format, turned into the binary one so that a single reader serves both.
#include <cctype>
#include <protozero/pbf_writer.hpp>

#include "base/fail.h"
#include "base/text_files.h"
#include "formats/tensorflow/reader/readers.h"

namespace eaves::tensorflow {
namespace {

struct Field {
  std::string_view message;
  std::string_view name;
  uint32_t number;
  std::string_view type;  ///< A message's name begins with a capital.
};

// clang-format off
constexpr Field kSchema[] = {
    {"SavedModel", "meta_graphs", 2, "MetaGraph"},
    {"MetaGraph", "meta_info_def", 1, "Info"}, {"MetaGraph", "graph_def", 2, "GraphDef"},
    {"MetaGraph", "signature_def", 5, "SignatureEntry"},
    {"Info", "tags", 4, "string"}, {"Info", "tensorflow_version", 5, "string"},
    {"SignatureEntry", "key", 1, "string"}, {"SignatureEntry", "value", 2, "Signature"},
    {"Signature", "inputs", 1, "PortEntry"}, {"Signature", "outputs", 2, "PortEntry"},
    {"PortEntry", "key", 1, "string"}, {"PortEntry", "value", 2, "Port"},
    {"Port", "name", 1, "string"}, {"Port", "dtype", 2, "integer"}, {"Port", "tensor_shape", 3, "Shape"},
    {"GraphDef", "node", 1, "Node"}, {"GraphDef", "library", 2, "Library"}, {"GraphDef", "versions", 4, "Versions"},
    {"Versions", "producer", 1, "integer"},
    {"Library", "function", 1, "Function"},
    {"Function", "signature", 1, "Op"}, {"Function", "node_def", 3, "Node"}, {"Function", "ret", 4, "Return"},
    {"Op", "name", 1, "string"}, {"Op", "input_arg", 2, "Named"}, {"Op", "output_arg", 3, "Named"},
    {"Named", "name", 1, "string"},
    {"Return", "key", 1, "string"}, {"Return", "value", 2, "string"},
    {"Node", "name", 1, "string"}, {"Node", "op", 2, "string"}, {"Node", "input", 3, "string"},
    {"Node", "attr", 5, "AttributeEntry"},
    {"AttributeEntry", "key", 1, "string"}, {"AttributeEntry", "value", 2, "Attribute"},
    {"Attribute", "list", 1, "List"}, {"Attribute", "s", 2, "string"}, {"Attribute", "i", 3, "integer"},
    {"Attribute", "f", 4, "float"}, {"Attribute", "b", 5, "integer"}, {"Attribute", "type", 6, "integer"},
    {"Attribute", "shape", 7, "Shape"}, {"Attribute", "tensor", 8, "Tensor"}, {"Attribute", "func", 10, "Named"},
    {"List", "s", 2, "string"}, {"List", "i", 3, "integer"}, {"List", "f", 4, "float"}, {"List", "b", 5, "integer"},
    {"List", "type", 6, "integer"}, {"List", "func", 9, "Named"},
    {"Shape", "dim", 2, "Axis"}, {"Shape", "unknown_rank", 3, "integer"},
    {"Axis", "size", 1, "integer"},
    {"Tensor", "dtype", 1, "integer"}, {"Tensor", "tensor_shape", 2, "Shape"}, {"Tensor", "tensor_content", 4, "string"},
    {"Tensor", "float_val", 5, "float"}, {"Tensor", "double_val", 6, "double"}, {"Tensor", "int_val", 7, "integer"},
    {"Tensor", "string_val", 8, "string"}, {"Tensor", "scomplex_val", 9, "float"},
    {"Tensor", "int64_val", 10, "integer"}, {"Tensor", "bool_val", 11, "integer"},
    {"Tensor", "half_val", 13, "integer"}, {"Tensor", "uint32_val", 16, "integer"},
    {"Tensor", "uint64_val", 17, "integer"},
};

/// In the order of their codes.
constexpr std::string_view kTypes[] = {
    "INVALID", "FLOAT", "DOUBLE", "INT32", "UINT8", "INT16", "INT8", "STRING", "COMPLEX64", "INT64", "BOOL", "QINT8",
    "QUINT8", "QINT32", "BFLOAT16", "QINT16", "QUINT16", "UINT16", "COMPLEX128", "HALF", "RESOURCE", "VARIANT",
    "UINT32", "UINT64",
};
// clang-format on

constexpr int kMaxDepth = 64;

template <class Number, class... Base>
bool parse(std::string_view word, Number& number, Base... base) {
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number, base...);
  return error == std::errc() && end == word.data() + word.size();
}

class Parser {
 public:
  explicit Parser(std::string_view text) : whole_(text), rest_(without_byte_order_mark(text)) {}

  /// Reads fields up to `closer`, or to the end of the text if that is 0. Of an unknown type, all are dropped.
  std::string message(std::string_view type, char closer, int depth) {
    if (depth > kMaxDepth) refuse("less nesting");
    std::string binary;
    protozero::pbf_writer writer(binary);
    while (closer != 0 ? !accept(closer) : !at_end()) {
      const std::string_view name = accept('[') ? extension() : word();
      if (name.empty()) refuse("the name of a field");
      const auto* known =
          std::ranges::find_if(kSchema, [&](const Field& f) { return f.message == type && f.name == name; });
      const Field field = known != std::end(kSchema) ? *known : Field{};
      accept(':');
      if (accept('[')) {
        for (; !accept(']'); accept(',')) value(field, writer, depth);
      } else {
        value(field, writer, depth);
      }
      if (!accept(',')) accept(';');
    }
    return binary;
  }

  std::string_view word() {
    at_end();
    const auto belongs = [](unsigned char c) {
      return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '-' || c == '+';
    };
    return take(rest_, std::ranges::find_if_not(rest_, belongs) - rest_.begin());
  }

 private:
  [[noreturn]] void refuse(std::string_view expected) const {
    fail(ErrorKind::BadInput, "the text is truncated or damaged: line {} needs {}; mend it, or export it again",
         1 + std::count(whole_.data(), rest_.data(), '\n'), expected);
  }

  /// Skips spaces and comments.
  bool at_end() {
    while (!rest_.empty() && (rest_[0] == '#' || std::isspace(static_cast<unsigned char>(rest_[0])) != 0))
      rest_.remove_prefix(rest_[0] == '#' ? std::min(rest_.find('\n'), rest_.size()) : 1);
    return rest_.empty();
  }

  bool accept(char mark) {
    if (at_end() || rest_[0] != mark) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string_view extension() { return take(rest_, std::min(rest_.find(']'), rest_.size()) + 1); }
  bool at_quote() { return !at_end() && (rest_[0] == '"' || rest_[0] == '\''); }

  void value(const Field& field, protozero::pbf_writer& writer, int depth) {
    const bool is_angled = accept('<');
    if (is_angled || accept('{')) {
      const std::string inner = message(field.type, is_angled ? '>' : '}', depth + 1);
      if (field.number != 0) writer.add_bytes(field.number, inner);
    } else if (at_quote()) {
      std::string bytes;
      while (at_quote()) append_quoted(bytes);
      if (field.number != 0) writer.add_bytes(field.number, bytes);
    } else {
      const std::string_view given = word();
      if (given.empty()) refuse("a value");
      if (field.type == "integer") writer.add_int64(field.number, integer(given));
      if (field.type == "float") writer.add_float(field.number, static_cast<float>(real(given)));
      if (field.type == "double") writer.add_double(field.number, real(given));
    }
  }

  char next() {
    if (rest_.empty()) refuse("a closing quote");
    return take(rest_, 1)[0];
  }

  void append_quoted(std::string& bytes) {
    const char quote = next();
    for (char c = next(); c != quote; c = next()) bytes.push_back(c == '\\' ? escaped() : c);
  }

  char escaped() {
    constexpr std::string_view kLetters = "abfnrtv";
    constexpr std::string_view kControls = "\a\b\f\n\r\t\v";
    const bool is_hex = rest_.starts_with('x');
    const std::string_view digits = is_hex ? rest_.substr(1, 2) : rest_.substr(0, 3);
    unsigned code = 0;
    if (const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), code, is_hex ? 16 : 8);
        error == std::errc()) {
      rest_.remove_prefix(end - rest_.data());
      return static_cast<char>(code);
    }
    const char c = next();
    return kLetters.find(c) != std::string_view::npos ? kControls[kLetters.find(c)] : c;
  }

  int64_t integer(std::string_view given) const {
    if (is_one_of(given, {"true", "True", "t"})) return 1;
    if (is_one_of(given, {"false", "False", "f"})) return 0;
    if (given.starts_with("DT_")) {
      given.remove_suffix(given.ends_with("_REF") ? 4 : 0);
      return std::ranges::find(kTypes, given.substr(std::min<size_t>(3, given.size()))) - std::begin(kTypes);
    }
    if (int64_t number = 0; parse(given, number)) return number;
    uint64_t bits = 0;
    if (!(given.starts_with("0x") ? parse(given.substr(2), bits, 16) : parse(given, bits))) refuse("an integer");
    return static_cast<int64_t>(bits);
  }

  double real(std::string_view given) const {
    double number = 0;
    if (!parse(given, number) && !(given.ends_with('f') && parse(given.substr(0, given.size() - 1), number)))
      refuse("a number");
    return number;
  }

  std::string_view whole_;
  std::string_view rest_;
};

}  // namespace

std::string_view message_in_text(std::string_view text) {
  const std::string_view first = Parser(text).word();
  if (is_one_of(first, {"node", "library", "versions"})) return "GraphDef";
  return is_one_of(first, {"saved_model_schema_version", "meta_graphs"}) ? "SavedModel" : "";
}

std::string to_binary(std::string_view text, std::string_view message) { return Parser(text).message(message, 0, 0); }

}  // namespace eaves::tensorflow
