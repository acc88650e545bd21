// Looking inside a model, checking an engine, and cutting or converting a model. Every failure is an eaves::Error.
#pragma once

#include <optional>

#include "eaves/eaves.h"

namespace eaves {

struct ReadOptions {
  /// Fixes free sizes. It may also give the shape of a tensor at which extract() cuts.
  Profile sizes;
  /// As in BuildOptions.
  std::string signature;
  std::vector<std::string> tags;
  LogCallback log;
};

struct InspectOptions : ReadOptions {
  /// Tensors to look at instead of the model's outputs.
  std::vector<std::string> outputs;
  /// Whether to fill Inspection::nodes.
  bool nodes = false;
};

/// A tensor, as far as it is known.
struct TensorSummary {
  struct Axis {
    std::optional<SizeRange> size;  ///< Nothing if it is free. Only an engine has true ranges.
    std::string name;               ///< The model's, if it has one.
  };

  std::string name;
  std::string dtype;                       ///< Such as "float32" or "string tensor"; empty if it is unknown.
  std::optional<std::vector<Axis>> shape;  ///< Nothing if even the rank is unknown.
};

/// What a model or an engine holds.
struct Inspection {
  struct Signature {
    std::string name;
    std::vector<std::string> tags;
    std::vector<TensorSummary> inputs, outputs;
  };
  struct Node {
    std::string name;
    std::string op;
    std::vector<std::string> inputs;
    std::vector<TensorSummary> outputs;
  };
  struct UnsupportedNode {
    std::string name, op, reason;
  };
  /// An engine's plan for one profile on one kind of machine.
  struct Plan {
    std::string device_name;
    size_t profile = 0;
    PlanInfo info;
  };

  std::string format;                     ///< "onnx", "tensorflow", "uff" or "engine".
  std::string producer;                   ///< What wrote the file, such as "eaves 0.1.0" for an engine.
  std::map<std::string, int64_t> opsets;  ///< By domain.
  std::map<std::string, std::string> metadata;
  std::vector<Signature> signatures;  ///< All of a SavedModel's. The rest describes the chosen one.
  std::vector<TensorSummary> inputs, outputs;

  /// How many nodes of each operator the outputs need. Those of a loop's body count once. An engine has the nodes that
  /// left any work.
  std::map<std::string, int64_t> operators;
  std::vector<Node> nodes;  ///< The main graph's, on request.
  /// The elements of the constants that the outputs need, other than scalars, indices and flags.
  int64_t parameters = 0;
  int64_t parameter_bytes = 0;
  /// Of convolutions and products, a multiply-add being 2, at an engine's optimal shape or with a free batch as 1.
  /// Nothing if the model is unsupported, or they depend on another free size.
  std::optional<double> flops;

  /// Why the model would not build; empty if it would.
  std::string refusal;
  std::vector<UnsupportedNode> unsupported;  ///< Where nodes are the reason.

  std::optional<Precision> precision;  ///< An engine's.
  std::vector<Plan> plans;
  bool lean = false;  ///< Whether it is an engine without its graph, whose operators and parameters are then unknown.
};

/// It builds nothing, and needs no device. A model that eaves cannot build is no failure.
EAVES_API Inspection inspect(const std::string& path, const InspectOptions& options = {});
EAVES_API Inspection inspect(std::vector<std::byte> bytes, const InspectOptions& options = {});

struct CompareOptions {
  /// Saved outputs, or any other named tensors, to compare with instead of the reference.
  NamedTensors expected;
  /// The largest error that passes. The default is the engine's error budget, or else follows from its narrowest step:
  /// 1e-4, for TF32 2e-3, for FP16 1e-2, for BF16 8e-2, for INT8 0.15, and for FP8 0.25.
  std::optional<double> tolerance;
  /// Whether to compare every tensor that has a name, and not only the outputs.
  bool all = false;
  LogCallback log;
  ProgressCallback progress;
};

struct TensorComparison {
  std::string name;
  std::string node, op;  ///< What computes it, in the model.
  bool is_output = false;
  DType dtype = DType::Float32;
  Dims shape, expected_shape;
  /// The largest difference, over the largest finite magnitude that was expected. It is infinite if the shapes differ,
  /// or a NaN or an infinity has no counterpart.
  double error = 0;
  double tolerance = 0;  ///< 0 for integers.
  Dims worst_index;      ///< Where that difference is, with the two values there.
  double value = 0, expected_value = 0;
  Precision precision = Precision::Fp32;  ///< Of the engine's step that computes it.

  bool agrees() const { return error <= tolerance; }
};

struct Agreement {
  /// The outputs, and the other tensors that were asked for, in the order of computing.
  std::vector<TensorComparison> tensors;
  /// Where they part: a tensor that differs, while those before it agree. Nothing if the outputs, or all the expected
  /// tensors, agree.
  std::optional<TensorComparison> first_difference;
  /// Whether the reference differs from the expected tensors too, while the engine agrees with the reference.
  bool reference_sides_with_engine = false;

  bool agrees() const { return !first_difference; }
};

/// Runs the engine, and the model inside it node by node with no optimisation. To see tensors other than the outputs,
/// it builds further engines of the same options.
EAVES_API Agreement compare(const Engine& engine, const NamedTensors& inputs, const CompareOptions& options = {});

struct ConvertOptions : ReadOptions {
  /// Puts the weights in DESTINATION.data. That happens anyway if the file would exceed 2 GiB.
  bool external_data = false;
};

/// Writes a model, or the one inside an engine, as standard ONNX. A failure leaves an existing file untouched.
EAVES_API void convert(const std::string& path, const std::string& destination, const ConvertOptions& options = {});
EAVES_API void convert(std::vector<std::byte> bytes, const std::string& destination,
                       const ConvertOptions& options = {});

struct ExtractOptions : ConvertOptions {
  /// All of the part's inputs. Empty means those of the model's that it needs.
  std::vector<std::string> from;
  /// Its outputs. Empty means the model's.
  std::vector<std::string> to;
  /// Types for those of these tensors that follow an unsupported node, if the model does not declare them.
  std::map<std::string, DType> dtypes;
};

/// Writes a part of a model as ONNX. That of an ONNX model keeps its nodes as they are, supported or not.
EAVES_API void extract(const std::string& path, const std::string& destination, const ExtractOptions& options);
EAVES_API void extract(std::vector<std::byte> bytes, const std::string& destination, const ExtractOptions& options);

}  // namespace eaves
