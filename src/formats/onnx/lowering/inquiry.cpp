#include "formats/onnx/lowering/inquiry.h"

#include <algorithm>

#include "formats/common/idioms.h"
#include "formats/common/size_arithmetic.h"
#include "ops/compose.h"
#include "ops/elementwise.h"

namespace eaves::onnx {

Dims Inquiry::settle(Graph& graph, Value* integers, const std::string& topic) {
  if (product(integers->shape()) == 0) return {};
  std::optional<std::vector<Expr>> known = ops::known_elements(*integers);
  if (!known) return ask(graph, formats::converted(graph, integers, DType::Int64), topic);
  std::ranges::transform(*known, known->begin(), formats::as_size);
  return settle(graph, *known, topic);
}

Dims Inquiry::settle(Graph& graph, const Shape& sizes, const std::string& topic) {
  if (std::optional<Dims> constants = static_dims(sizes)) return *std::move(constants);
  if (!std::ranges::all_of(sizes, std::bind_front(&Inquiry::knows, this)))
    return ask(graph, ops::sizes(graph, DType::Int64, {std::ssize(sizes)}, sizes), topic);

  const Dims values = evaluate(sizes, request_->sizes);
  for (size_t i = 0; i < sizes.size(); ++i)
    if (const Expr premise = equal(sizes[i], values[i]); std::ranges::count(premises_, premise) == 0)
      premises_.push_back(premise);
  return values;
}

bool Inquiry::knows(const Expr& size) const {
  bool is_bound = request_ != nullptr;
  visit(size, [&](const Expr& part) {
    is_bound = is_bound && (part.op() != Op::Symbol || request_->sizes.contains(part->name));
  });
  return is_bound;
}

Dims Inquiry::ask(Graph& graph, Value* integers, const std::string& topic) {
  if (&graph != main_graph_) throw NeedsInlining(topic);
  if (request_ == nullptr || answers_taken_ == request_->answers.size()) throw Question(integers, topic);
  return request_->answers[answers_taken_++];
}

}  // namespace eaves::onnx
