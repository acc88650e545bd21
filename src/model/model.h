// A model as its file states it, in any format: names, operators and attributes are the file's own, understood or not.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "eaves/tensor.h"

namespace eaves::model {

/// Parts of an ONNX file that mean nothing to eaves, such as documentation, kept as they were so that they can be
/// written back.
using Verbatim = std::string;

/// The declared size of an axis: a number, a name, or neither.
struct Dimension {
  std::optional<int64_t> size;
  std::string name;
};

/// Stands for data of a kind that eaves cannot hold. It is an error only when something needs it.
struct Opaque {
  std::string kind;  ///< Such as "string tensor" or "sequence".
  Verbatim message;  ///< Of an initializer or an attribute.
};

/// What a file says about a tensor, which may be no more than its name.
struct Declaration {
  std::string name;
  std::variant<std::monostate, DType, Opaque> type;
  std::optional<std::vector<Dimension>> shape;  ///< Nothing if even the rank is unknown.
  std::optional<DType> item_type;               ///< Of a sequence of tensors, whose `type` is Opaque.
  bool is_optional = false;
  Verbatim unread;  ///< With the type, unless it is a plain tensor's.
};

struct Initializer {
  std::string name;
  std::variant<Tensor, Opaque> value;
};

/// Inside a function: the value of the caller's attribute of this name.
struct AttributeReference {
  std::string name;
  int64_t type = 0;  ///< The format's code.
};

struct Graph;
using Subgraph = std::shared_ptr<const Graph>;

using Attribute = std::variant<Opaque, int64_t, double, std::string, Tensor, Subgraph, std::vector<int64_t>,
                               std::vector<double>, std::vector<std::string>, AttributeReference>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct Node {
  std::string name;    ///< May be empty, and need not be unique.
  std::string domain;  ///< Empty for the format's standard operators.
  std::string op;
  std::string overload;              ///< Tells apart functions of one name.
  std::vector<std::string> inputs;   ///< An empty name is an optional input left out.
  std::vector<std::string> outputs;  ///< Likewise.
  Attributes attributes;
  Verbatim unread;
};

/// A subgraph may read the tensors of the graphs around it.
struct Graph {
  std::string name;
  std::vector<Node> nodes;          ///< In the file's order, which need not be one to run them in.
  std::vector<Declaration> inputs;  ///< Those that the caller supplies: no initializer is among them.
  std::vector<Declaration> outputs;
  std::vector<Declaration> intermediates;
  std::vector<Initializer> initializers;
  Verbatim unread;
};

/// The version of each domain's operators.
using Opsets = std::map<std::string, int64_t, std::less<>>;

/// An operator that the file itself defines.
struct Function {
  std::string domain;
  std::string name;
  std::string overload;
  Graph body;
  Attributes defaults;
  Opsets opsets;
  Verbatim unread;
};

/// One of the ways to call a SavedModel.
struct Signature {
  std::string name;
  std::vector<std::string> tags;  ///< Of its graph.
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
};

}  // namespace eaves::model

namespace eaves {

/// Its tensors keep the file's mapping alive.
struct Model {
  std::string format;    ///< Such as "onnx".
  std::string producer;  ///< The program that wrote the file, and its version.
  model::Opsets opsets;
  model::Graph graph;
  std::vector<model::Function> functions;
  std::map<std::string, std::string> metadata;
  int64_t format_version = 0;
  std::vector<std::string> data_files;  ///< Beside its own, those that hold its weights.
  model::Verbatim unread;
};

}  // namespace eaves
