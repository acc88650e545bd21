#include "support/graphs.h"

#include "base/elements.h"
#include "base/hash.h"
#include "base/text.h"
#include "ops/elementwise.h"

namespace eaves {

Tensor floats(Dims shape, const std::vector<double>& values) {
  return tensor_of_reals(DType::Float32, std::move(shape), values);
}

Tensor integers(Dims shape, const Dims& values) { return tensor_of_integers(DType::Int64, std::move(shape), values); }

Tensor random_tensor(DType dtype, const Dims& shape, uint64_t seed, double scale) {
  std::vector<double> values(element_count(shape));
  for (size_t i = 0; i < values.size(); ++i) {
    const double fraction = static_cast<double>(hash_combine(seed, i) >> 11) * 0x1p-53;
    values[i] = is_float(dtype) ? (2 * fraction - 1) * scale : std::round(fraction);
  }
  return tensor_of_reals(dtype, shape, values);
}

Tensors random_inputs(const Graph& graph, const Bindings& sizes) {
  Tensors inputs;
  for (const Value* input : graph.inputs())
    inputs.push_back(random_tensor(input->dtype(), evaluate(input->shape(), sizes), ~inputs.size()));
  return inputs;
}

testing::AssertionResult are_close(const Tensors& actual, const Tensors& expected, double tolerance) {
  if (actual.size() != expected.size())
    return testing::AssertionFailure() << "there are " << actual.size() << " tensors";
  for (size_t i = 0; i < actual.size(); ++i) {
    if (actual[i].dtype() != expected[i].dtype() || actual[i].shape() != expected[i].shape())
      return testing::AssertionFailure() << text("tensor {} is {}{}", i, to_string(actual[i].dtype()),
                                                 to_string(actual[i].shape()));
    const std::vector<double> got = reals_of(actual[i]);
    const std::vector<double> wanted = reals_of(expected[i]);
    double largest = 1;
    for (const double element : wanted)
      if (std::isfinite(element)) largest = std::max(largest, std::abs(element));
    for (size_t at = 0; at < got.size(); ++at) {
      const bool is_same = got[at] == wanted[at] || (std::isnan(got[at]) && std::isnan(wanted[at]));
      if (!is_same && !(std::abs(got[at] - wanted[at]) <= tolerance * largest))
        return testing::AssertionFailure() << text("element {} of tensor {} is {}, not {}", at, i, got[at], wanted[at]);
    }
  }
  return testing::AssertionSuccess();
}

ops::Window square(int64_t size, int64_t stride, int64_t pad) {
  return {{size, size}, {stride, stride}, {1, 1}, {pad, pad}, {pad, pad}};
}

Value* Sketch::input(Shape shape, DType dtype) {
  return add_input(text("in{}", inputs().size()), {dtype, std::move(shape)});
}

void Sketch::output(Value* value) { add_output(text("out{}", outputs().size()), value); }

Value* Sketch::weights(const Dims& shape, double scale) {
  return add_constant(random_tensor(DType::Float32, shape, ++seed, scale));
}

Value* Sketch::conv(Value* x, int64_t channels, const ops::Window& window, int64_t groups) {
  Dims shape{channels, x->shape()[1].value() / groups};
  shape.insert(shape.end(), window.size.begin(), window.size.end());
  Value* filters = weights(shape, std::sqrt(3.0 * channels / element_count(shape)));
  return ops::conv(*this, x, filters, weights({channels}), window, groups);
}

Value* Sketch::relu(Value* x) {
  return ops::map(*this, [](const Expr& a) { return max(a, 0); }, x);
}
Value* Sketch::add(Value* a, Value* b) { return ops::map(*this, std::plus(), a, b); }
Value* Sketch::multiply(Value* a, Value* b) { return ops::map(*this, std::multiplies(), a, b); }

std::vector<Value*> Sketch::append(const Graph& other, Value* input) {
  std::map<const Value*, Value*> twins{{other.inputs()[0], input}};
  for (const Node* node : other.nodes()) {
    std::vector<Value*> operands;
    for (const Value* operand : node->inputs)
      operands.push_back(operand->constant ? add_constant(*operand->constant) : twins.at(operand));
    twins[node->output()] = add_node(*node->primitive, operands, node->attributes)->output();
  }
  std::vector<Value*> results;
  for (const Output& output : other.outputs()) results.push_back(twins.at(output.value));
  return results;
}

std::string outline(const Graph& graph) {
  return join(graph.nodes(), " ", [](const Node* node) { return node->primitive->name; });
}

}  // namespace eaves
