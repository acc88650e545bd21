// Some models have no one graph for all requests: a rank, a sequence's length or a loop's shapes depend on what the
// request holds. Such a model is lowered for the request at hand, asking for what it needs to know.
#pragma once

#include "eaves/error.h"
#include "ir/graph.h"
#include "model/model.h"

namespace eaves::onnx {

/// From lower(), for a model that is otherwise fit to run. It says what has to wait.
struct NeedsRequest : Error {
  explicit NeedsRequest(const std::string& what) : Error(ErrorKind::Unsupported, what) {}
};

/// What is known of a request.
struct Request {
  /// The tensors that it gives. The items of a sequence are "NAME[0]", "NAME[1]" and so on.
  std::vector<std::pair<std::string, TensorType>> inputs;
  /// The optional sequences that it gives, although they have no items.
  std::vector<std::string> empty_sequences;
  /// The values of the symbols in the inputs' shapes.
  Bindings sizes;
  /// The results of the questions that it has been asked, in order.
  std::vector<Dims> answers;
};

struct Lowered {
  /// It has all the request's inputs, in order.
  Graph graph;
  /// If so, the graph's one output is an Int64 tensor whose elements are the next answer.
  bool is_question = false;
  /// The graph serves each request with these inputs and answers whose sizes make all of these true.
  std::vector<Expr> premises;
};

Lowered lower_for(const Model& model, const Request& request);

/// "NAME[position]"
std::string item_name(std::string_view sequence, size_t position);

}  // namespace eaves::onnx
