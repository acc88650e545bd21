#pragma once

#include "backends/cuda/codegen/emitter.h"
#include "backends/cuda/launch.h"

namespace eaves::cuda {

/// The parameters of a generated function.
class Parameters {
 public:
  /// Adds one that runs from 0 to extent - 1, and returns it as an index variable.
  Expr add(std::string_view name, const Expr& extent);
  /// Adds one that counts vectors along an axis, and returns the position of each lane on it.
  Expr add_vector(std::string_view name, const Expr& extent, int64_t lanes);

  /// Adds one that points to `count` values in registers, and returns them as Arguments.
  std::vector<Expr> add_array(std::string_view name, DType dtype, int64_t count);
  /// Adds one that points to a float for each lane, and returns it as an Argument.
  Expr add_lanes(std::string_view name);

  /// An emitter that knows them.
  Emitter emitter(Arguments& arguments) const;
  const std::string& declaration() const { return declaration_; }
  int64_t lanes() const { return lanes_; }

 private:
  std::string declaration_ = "const Arguments& args";
  int64_t lanes_ = 1;
  std::vector<std::pair<Expr, std::string>> array_elements_;
};

/// Writes the part of a kernel's source that depends on its match: constants, and functions made from expressions.
/// The kernel itself is a file in kernels/, which the source includes last.
class KernelWriter {
 public:
  using Results = std::unordered_map<const Node*, Expr>;

  KernelWriter(const Match& match, const Site& site) : match_(match), site_(site), arguments_(site, match.outputs) {}

  Arguments& arguments() { return arguments_; }

  void declare(std::string_view code) { code_.append(code).append("\n"); }
  void constants(std::initializer_list<std::pair<std::string_view, int64_t>> values);
  /// Defines `name(args)`, which returns a constant or an argument.
  void size(std::string_view name, const Expr& size);

  /// Defines `sizes_fit(args)`, which says whether a node's assumption holds.
  void assumption(const Node& node);
  /// Defines kCluster, and EAVES_CLUSTER, which a kernel's declaration takes.
  void cluster(int64_t blocks);
  /// Defines the type Total, `identity()` and `combine(a, b)`.
  void combiner(Op combiner, DType dtype);

  /// Whether a value is computed within the kernel, and not loaded.
  bool computes(const Value& value) const { return match_.covers(value.producer); }
  /// An element of a value, computed from the match's inputs. It is meaningless where `guard` is false.
  Expr element(const Value& value, const Index& index, const Expr& guard = Expr::boolean(true));
  /// The same, where the kernel itself has the elements that are needed of some nodes' results.
  Expr element_given(const Results& results, const Value& value, const Index& index);
  /// An element of the match's output, with `total` in place of the anchor's result.
  Expr element_after(const Node& anchor, const Expr& total, const Index& index) {
    return element_given({{&anchor, total}}, *match_.outputs[0], index);
  }

  /// Defines `name(args, parameters..., values)`, which evaluates `value` for each lane.
  void reader(std::string_view name, const Parameters& parameters, const Expr& value);
  /// The same without lanes, for several values.
  void reader(std::string_view name, const Parameters& parameters, std::span<const Expr> values);
  /// Defines `name(args, parameters...)`, which stores `value` at `index` of an output.
  void writer(std::string_view name, const Parameters& parameters, const Index& index, const Expr& value,
              size_t output = 0);

  /// Defines `name(args, parameters..., values)`, which replaces each lane's float, Argument 0, by `value`.
  void transformer(std::string_view name, const Parameters& parameters, const Expr& value);
  /// Defines `name(x)`: what a match that is a layer and its activation makes of the layer's sum.
  void activation(std::string_view name, const Match& activated);

  /// Defines `name(args, parameters...)`, which points to `index` of an input that is not computed.
  void input_locator(std::string_view name, const Parameters& parameters, const Value& input, const Index& index);
  /// Defines `name(args, parameters...)`, which points to `index` of the output.
  void locator(std::string_view name, const Parameters& parameters, const Index& index);

  /// Defines Element, the type in which the tensor cores take their left operand, and what follows from it.
  void element_type(DType dtype);

  /// Has the epilogues leave what depends on the channel alone to `Constants constants(args, group, inside)`.
  /// finish() then needs two more arguments: those, and whether it is to store its result.
  void share_constants() { shares_constants_ = true; }

  /// Defines kLanes and a writer in two halves, so that a kernel can start the loads long before it has its totals:
  /// `Fetched fetch(args, parameters..., inside)` and `finish(args, parameters..., totals, fetched)`.
  /// Argument 0 of `value` is the total.
  void epilogue(const Parameters& parameters, const Index& index, const Expr& value, DType total = DType::Float32);

  /// The same for one of several layers in a match, as the static members of a structure. It stores whichever of
  /// `layer`'s values is an output, if any, and leaves `passed_on`, unless that is null, in the totals: packed if it
  /// has 8 bits, and otherwise as the bits of a float. `prefetch(args, parameters...)` brings what fetch() reads into
  /// the second-level cache.
  void layer_epilogue(std::string_view structure, const Parameters& parameters, const Index& index, const Match& layer,
                      const Value* passed_on);

  void set_arithmetic(Arithmetic arithmetic) { arithmetic_ = arithmetic; }

  /// `family` names both the file, family.cuh, and its kernel, eaves_family. The launch gains its name and sizes.
  Kernel finish(std::string_view family, Launch launch) const;

 private:
  std::optional<Expr> load(const Value& value, const Index& index, const Expr& guard);
  Expr output_offset(const Index& index, size_t output = 0) const;
  std::string fetcher(const Parameters& parameters, std::span<const Expr> values, std::string_view qualifier,
                      Emitter& finish);
  std::string_view store_guard() const { return shares_constants_ ? "wanted" : ""; }
  bool is_shared(const Expr& load) const;
  std::string finish_head(const Parameters& parameters, std::string_view totals) const;

  const Match& match_;
  const Site& site_;
  Arguments arguments_;
  std::string code_;
  Arithmetic arithmetic_;
  bool shares_constants_ = false;
};

}  // namespace eaves::cuda
