// Operators that a program adds to those that eaves knows.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>

#include "eaves/tensor.h"

namespace eaves {

/// The size of an axis while a model is built: a number, or a formula of the sizes that requests choose.
class EAVES_API Size {
 public:
  Size(int64_t value = 0);

  /// Nothing if it depends on the request.
  std::optional<int64_t> value() const;

  struct Formula;  ///< The library's own.

 private:
  explicit Size(std::shared_ptr<const Formula> formula) : formula_(std::move(formula)) {}

  std::shared_ptr<const Formula> formula_;
};

EAVES_API Size operator+(const Size& a, const Size& b);
EAVES_API Size operator-(const Size& a, const Size& b);
EAVES_API Size operator*(const Size& a, const Size& b);
/// Rounds down.
EAVES_API Size operator/(const Size& a, const Size& b);
EAVES_API Size operator%(const Size& a, const Size& b);
EAVES_API Size min(const Size& a, const Size& b);
EAVES_API Size max(const Size& a, const Size& b);
/// Whether the two are known to be equal in every request.
EAVES_API bool operator==(const Size& a, const Size& b);
inline bool operator!=(const Size& a, const Size& b) { return !(a == b); }
EAVES_API std::string to_string(const Size& size);

struct OperandType {
  DType dtype = DType::Float32;
  std::vector<Size> shape;
};

/// A tensor of the graph that is being built. It means something only within the call that gave it.
struct Operand : OperandType {
  int64_t id = -1;
};

using OperatorAttribute = std::variant<int64_t, double, std::string, Tensor, std::vector<int64_t>, std::vector<double>,
                                       std::vector<std::string>>;
using OperatorAttributes = std::map<std::string, OperatorAttribute>;

/// One use of an operator in a model.
struct OperatorNode {
  std::vector<Operand> inputs;
  OperatorAttributes attributes;
};

/// Spells an operator in those of ONNX.
class EAVES_API Decomposition {
 public:
  virtual ~Decomposition() = default;

  /// Applies a built-in operator, in its newest version. A default Operand leaves an optional input out.
  virtual std::vector<Operand> apply(const std::string& op, const std::vector<Operand>& inputs,
                                     const OperatorAttributes& attributes, size_t output_count) = 0;
  Operand apply(const std::string& op, const std::vector<Operand>& inputs, const OperatorAttributes& attributes = {}) {
    return apply(op, inputs, attributes, 1).front();
  }

  /// It is copied.
  virtual Operand constant(const Tensor& tensor) = 0;
};

/// A kernel, and how to launch it. Its parameters are pointers to the node's inputs and then to its outputs, all dense
/// and of the model's types, and then the scalars.
struct CudaKernel {
  std::string source;  ///< For NVRTC, so without #include.
  std::string name;    ///< Of a function in it that is extern "C" __global__.
  std::array<Size, 3> grid = {1, 1, 1};
  std::array<int64_t, 3> block = {1, 1, 1};
  /// A Size goes to a parameter of any integer type.
  std::vector<std::variant<Size, float>> scalars;
  int64_t shared_bytes = 0;  ///< Dynamic shared memory.
};

/// Give `decompose` alone, or else `infer` with `host`, `cuda` or both. Outputs must depend on nothing but inputs and
/// attributes. Any thread may call the functions, several at once. An eaves::Error that they throw gains the node's
/// name.
struct CustomOperator {
  /// With its domain, such as "com.example.Swish". It takes the place of any built-in operator of that name.
  std::string name;
  /// An engine calls `host` only in the version that it was built with.
  int version = 1;

  /// The engine keeps the parts, which fuse with their neighbours and run on every device.
  std::function<std::vector<Operand>(Decomposition& parts, const OperatorNode& node)> decompose;

  std::function<std::vector<OperandType>(const OperatorNode& node)> infer;
  /// Runs in each request, on inputs that last only for the call. A program that loads the engine must register it too.
  std::function<std::vector<Tensor>(const std::vector<Tensor>& inputs, const OperatorAttributes& attributes)> host;
  /// The engine keeps the source, and GPUs run it in place of `host`.
  std::function<CudaKernel(const OperatorNode& node)> cuda;
};

/// For the whole process, in place of any that has the name. Both are thread-safe.
EAVES_API void register_operator(CustomOperator definition);
EAVES_API void unregister_operator(const std::string& name);

}  // namespace eaves
