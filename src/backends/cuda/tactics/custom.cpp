// A custom operator's own kernel, compiled as it is.
#include "ops/custom.h"

#include "backends/cuda/tactics/tactics.h"
#include "base/elements.h"
#include "base/text.h"

namespace eaves::cuda {
namespace {

std::string pointer_to(DType dtype, std::string_view qualifier) {
  if (dtype == DType::Float32) return text("{}float*", qualifier);
  if (dtype == DType::Int32) return text("{}int*", qualifier);
  return text("eaves_given::PointerToBytes<{}>", byte_size(dtype, 1));
}

std::string source_of(const Node& node, const ops::CustomKernel& custom) {
  std::vector<std::string> types;
  for (const Value* input : node.inputs) types.push_back(pointer_to(input->dtype(), "const "));
  for (const Value* output : node.outputs) types.push_back(pointer_to(output->dtype(), ""));
  for (const Expr& scalar : custom.scalars)
    types.emplace_back(is_float(scalar.dtype()) ? "eaves_given::Float" : "eaves_given::Integer");
  const auto argument = [](const std::string& type) { return text("eaves_given::value<{}>()", type); };
  return text(
      "#line 1 \"{0}.cu\"\n{1}\n#include \"custom.cuh\"\n#line 1 \"the arguments of {0}\"\n"
      "using EavesCall = decltype(eaves_given::value<decltype(&{0})>()(\n{2}));\n",
      custom.name, custom.source, join(types, ",\n", argument));
}

Kernel generate(const Node& node, ops::CustomKernel custom) {
  Kernel kernel{.source = source_of(node, custom)};
  for (const Value* input : node.inputs) {
    if (input->constant)
      kernel.inputs.emplace_back(PackedConstant{{input}, "plain", [tensor = *input->constant] { return tensor; }});
    else
      kernel.inputs.emplace_back(input);
  }
  custom.source.clear();
  custom.add_to(kernel.parameters);
  return kernel;
}

class CustomTactic final : public GpuTactic {
 public:
  explicit CustomTactic(const Gpu& gpu) : GpuTactic("custom", gpu) {}

  std::vector<Match> match(const Node& anchor, const Site& site) const override {
    if (!anchor.is(ops::kCustom)) return {};
    Match match = Match::of({&anchor}, site);
    // The kernel also writes those that nothing reads.
    match.outputs.assign(anchor.outputs.begin(), anchor.outputs.end());
    return {match};
  }

  std::vector<Candidate> candidates(const Match& match, const Site& /*site*/) const override {
    const Node& node = *match.nodes.front();
    const ops::CustomKernel custom = ops::CustomKernel::from(node.attributes).value();
    return {{custom.name, gpu().step_us(), [&node, custom] { return generate(node, custom); }}};
  }
};

}  // namespace

std::unique_ptr<Tactic> custom_tactic(const Gpu& gpu) { return std::make_unique<CustomTactic>(gpu); }

}  // namespace eaves::cuda
