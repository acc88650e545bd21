// The graphs of a model that is lowered for each kind of request (see formats/onnx/request.h).
#pragma once

#include <list>

#include "api/plan_store.h"
#include "eaves/eaves.h"
#include "formats/onnx/onnx.h"
#include "formats/onnx/request.h"

namespace eaves::api {

/// One graph of the model, with its plans.
struct Variant {
  std::string request;  ///< The inputs and answers that it was lowered for, as text.
  std::vector<Expr> premises;
  bool is_question = false;
  std::unique_ptr<PlanStore> store;

  /// Tells it from all others of its model.
  std::string name() const;
};

/// A tensor of a request, without its elements.
struct GivenInput {
  std::string name;
  DType dtype;
  Dims shape;
};

/// Lowers a model for the requests that it meets, and keeps the most recently used graphs. It is thread-safe.
class Variants {
 public:
  /// Inputs that the graph of `parent` has keep their symbols and ranges, if it is deferred. All others are lowered
  /// for their exact shapes. `stored` has the plans from a file.
  Variants(const PlanStore& parent, onnx::Files files, std::vector<std::string> outputs,
           std::multimap<std::string, MachinePlans> stored = {});

  const Model& model() const;

  /// Checks the tensors against the model and the profiles.
  onnx::Request request_for(std::span<const GivenInput> given) const;
  onnx::Request request_for(const NamedTensors& inputs) const;
  std::shared_ptr<const Variant> variant_for(const onnx::Request& request);

  /// Builds what the profiles' least, optimal and largest shapes begin with, if the inputs are all plain tensors.
  void build_ahead();

  /// The most recently used that gives the model's outputs, or else any that has a plan. Null if there is none.
  std::shared_ptr<const Variant> latest() const;
  /// For EngineContents::variant_cache.
  std::multimap<std::string, MachinePlans> snapshot() const;

 private:
  const Value* symbolic_input(const std::string& input) const;
  std::shared_ptr<const Variant> find(const std::string& request, const Bindings& sizes);
  std::shared_ptr<const Variant> lower(const onnx::Request& request, std::string description) const;
  void build_for(const Ranges& profile, int64_t SizeRange::* corner);

  const PlanStore& parent_;
  const onnx::Files files_;
  const std::vector<std::string> outputs_;
  const std::multimap<std::string, MachinePlans> stored_;

  mutable std::once_flag is_read_;
  mutable Model model_;
  std::mutex lowering_;
  mutable std::mutex mutex_;                            ///< Guards `variants_`.
  std::list<std::shared_ptr<const Variant>> variants_;  ///< The most recently used first.
};

/// Those of `given` that the request's graphs take: all but the marks of empty sequences.
NamedTensors tensors_taken_by(const onnx::Request& request, const NamedTensors& given);

/// For a deferred network, with what can be built ahead. Otherwise null.
std::unique_ptr<Variants> variants_of(const PlanStore& store, const std::vector<std::string>& outputs,
                                      std::multimap<std::string, MachinePlans> stored);

/// A model with only what `outputs` need; all of it if there are none.
Model read_needed(const onnx::Files& files, const std::vector<std::string>& outputs);

}  // namespace eaves::api
