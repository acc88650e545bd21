#include "formats/onnx/custom.h"

#include <algorithm>
#include <atomic>

#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/scope.h"
#include "model/prune.h"
#include "ops/custom.h"

namespace eaves::onnx {
namespace {

/// Subgraphs, and what eaves cannot read, are left out.
OperatorAttributes to_public(const model::Attributes& attributes) {
  OperatorAttributes converted;
  for (const auto& [name, attribute] : attributes)
    std::visit(
        [&, &name = name]<class T>(const T& value) {
          if constexpr (std::is_constructible_v<OperatorAttribute, T>) converted.emplace(name, value);
        },
        attribute);
  return converted;
}

model::Attributes from_public(const OperatorAttributes& attributes) {
  model::Attributes converted;
  for (const auto& [name, attribute] : attributes) {
    std::visit([&, &name = name](const auto& value) { converted.emplace(name, value); }, attribute);
    if (auto* tensor = std::get_if<Tensor>(&converted.at(name))) *tensor = tensor->clone();
  }
  return converted;
}

class Decomposer final : public Decomposition {
 public:
  explicit Decomposer(Scope& scope) : scope_(scope) {}

  Operand operand_of(Value* value) {
    static std::atomic<int64_t> next_id = 0;  // So that one from another call is never mistaken.
    Operand operand{ops::operand_type_of(*value), next_id++};
    values_[operand.id] = value;
    return operand;
  }

  Results decompose(const CustomOperator& definition, const OperatorNode& node) {
    try {
      Results results = values_of(definition.decompose(*this, node));
      require(std::ranges::count(results, nullptr) == 0, "its decomposition returns an operand that is left out");
      return results;
    } catch (...) {
      // Lowering steers by its exceptions, which lose their type on the way through another language.
      if (failure_) std::rethrow_exception(failure_);
      throw;
    }
  }

  std::vector<Operand> apply(const std::string& op, const std::vector<Operand>& inputs,
                             const OperatorAttributes& attributes, size_t output_count) override {
    failure_ = nullptr;
    try {
      return lower(op, values_of(inputs), from_public(attributes), output_count);
    } catch (const Error& error) {
      failure_ = std::make_exception_ptr(Error(error.kind(), text("in its part {}: {}", op, error.what())));
    } catch (...) {
      failure_ = std::current_exception();
    }
    std::rethrow_exception(failure_);
  }

  Operand constant(const Tensor& tensor) override { return operand_of(scope_.graph().add_constant(tensor.clone())); }

 private:
  Results values_of(const std::vector<Operand>& operands) const {
    Results values;
    for (const Operand& operand : operands) {
      require(operand.id < 0 || values_.contains(operand.id), "its decomposition uses an operand of another call");
      values.push_back(operand.id < 0 ? nullptr : values_.at(operand.id));
    }
    return values;
  }

  std::vector<Operand> lower(const std::string& op, Results inputs, model::Attributes attributes, size_t output_count) {
    const std::span<const Operator> versions = versions_of(op);
    if (versions.empty()) fail(ErrorKind::Unsupported, "unknown operator");
    const model::Node node{.op = op, .outputs = std::vector<std::string>(output_count, op)};
    const Operator& newest = versions.back();
    const Results results = newest.lower(Call(scope_, newest, node, std::move(inputs), std::move(attributes)));
    require(output_count >= 1 && output_count <= results.size(), "it has {} outputs, not {}", results.size(),
            output_count);
    std::vector<Operand> operands;
    for (Value* result : std::span(results).first(output_count)) {
      require(result != nullptr && scope_.collection_of(result) == nullptr, "its output {} is not a tensor",
              operands.size());
      operands.push_back(operand_of(result));
    }
    return operands;
  }

  Scope& scope_;
  std::map<int64_t, Value*> values_;
  std::exception_ptr failure_;  ///< Of the last apply().
};

TensorType type_of(const OperandType& promised) {
  TensorType type{promised.dtype};
  for (const Size& size : promised.shape) {
    require(size.value().value_or(0) >= 0, "`infer` gives an output the size {}", to_string(size));
    type.shape.push_back(expr_of(size));
  }
  return type;
}

ops::CustomKernel kernel_of(const CudaKernel& given) {
  constexpr int64_t kMostThreads = 1024;
  require(given.source.find("extern \"C\"") != std::string::npos && !given.name.empty(),
          "its CUDA kernel needs a name, and must be declared extern \"C\" __global__");
  ops::CustomKernel kernel{.source = given.source,
                           .name = given.name,
                           .block = {given.block.begin(), given.block.end()},
                           .shared_bytes = given.shared_bytes};
  require(std::ranges::min(given.block) >= 1 && std::ranges::max(given.block) <= kMostThreads &&
              given.block[0] * given.block[1] * given.block[2] <= kMostThreads,
          "its CUDA kernel has blocks of {}, but a block has 1 to {} threads", to_string(kernel.block), kMostThreads);
  for (const Size& size : given.grid) kernel.grid.push_back(expr_of(size));
  for (const auto& scalar : given.scalars) {
    const Size* size = std::get_if<Size>(&scalar);
    kernel.scalars.push_back(size != nullptr ? expr_of(*size) : Expr::real(DType::Float32, std::get<float>(scalar)));
  }
  return kernel;
}

}  // namespace

std::shared_ptr<const CustomOperator> custom_definition_of(const model::Node& node) {
  return ops::find_custom(model::qualified_op(node));
}

Results lower_custom(Scope& scope, const CustomOperator& definition, Results inputs,
                     const model::Attributes& attributes) {
  while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
  Decomposer parts(scope);
  OperatorNode node{.attributes = to_public(attributes)};
  for (Value* input : inputs) {
    if (input == nullptr || scope.collection_of(input) != nullptr)
      fail(ErrorKind::Unsupported, "a custom operator takes only tensors, and only the last may be left out");
    node.inputs.push_back(parts.operand_of(input));
  }
  if (definition.decompose) return parts.decompose(definition, node);

  std::vector<TensorType> results;
  for (const OperandType& promised : definition.infer(node)) results.push_back(type_of(promised));
  return ops::custom(scope.graph(), definition, std::move(inputs), node.attributes, results,
                     definition.cuda ? std::optional(kernel_of(definition.cuda(node))) : std::nullopt);
}

Results lower_custom(Graph& graph, const CustomOperator& definition, Results inputs,
                     const model::Attributes& attributes) {
  const Model none;
  Refusals refusals(none);
  Inquiry inquiry(graph, nullptr);
  Scope scope(graph, none, refusals, inquiry);
  try {
    return lower_custom(scope, definition, std::move(inputs), attributes);
  } catch (const Question& question) {
    fail(ErrorKind::Unsupported, "in its decomposition, {} depends on the request", question.topic);
  }
}

}  // namespace eaves::onnx
