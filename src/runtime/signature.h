#pragma once

#include "eaves/error.h"
#include "runtime/network.h"

namespace eaves {

/// Refuses a request in which two axes that the model gives one name differ.
struct UnequalAxes : Error {
  explicit UnequalAxes(const std::string& what) : Error(ErrorKind::BadInput, what) {}
};

/// Checks requests against a graph's inputs and outputs, and words the refusals. The graph must outlive it.
class Signature {
 public:
  explicit Signature(const Graph& graph);

  /// The tensors in the order of the inputs. Refuses unknown names, missing inputs and wrong types.
  std::vector<const Tensor*> order(const std::map<std::string, Tensor>& inputs) const;

  void check_input_count(size_t count) const;
  void check_output_count(size_t count) const;
  void check_input_type(size_t input, DType dtype) const;
  void check_output_type(size_t output, DType dtype) const;

  /// The value of each size symbol. Refuses wrong ranks, wrong fixed sizes, and sizes that should agree and do not.
  Bindings bind(std::span<const Dims> input_shapes) const;
  /// A size that mentions a symbol without a value is kSizeFromData.
  std::vector<Dims> output_shapes(const Bindings& sizes) const;
  /// Whether the inputs' shapes leave this output's open.
  bool depends_on_data(size_t output) const { return depends_on_data_[output]; }

  /// Refuses a request that none of `profiles` holds, stating their ranges.
  [[noreturn]] void refuse_outside(const Bindings& sizes, std::span<const Ranges> profiles) const;

 private:
  std::string input_names() const;
  /// Such as "axis 0 of input 'image' ('batch')".
  std::string locate(std::string_view symbol) const;

  const Graph& graph_;
  std::vector<bool> depends_on_data_;
};

/// Whether each of its symbols has a value.
bool is_known(const Expr& size, const Bindings& sizes);

/// Whether no size lies outside a range for it.
bool holds(const Ranges& ranges, const Bindings& sizes);

/// Such as "8" or "1 to 8".
std::string to_string(const SizeRange& range);

}  // namespace eaves
