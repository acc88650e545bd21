#include "backends/cuda/codegen/kernel_writer.h"

#include "backends/cuda/codegen/rounding.h"
#include "backends/cuda/codegen/scalar_code.h"
#include "backends/cuda/multiplies.h"
#include "base/elements.h"
#include "base/text.h"
#include "ops/compose.h"
#include "ops/quantization.h"
#include "plan/fusion.h"

namespace eaves::cuda {
namespace {

/// A sum that a kernel has in a register.
Expr given_sum() { return Expr::argument(0, DType::Float32); }

/// The loads whose addresses need no data and no loop.
std::vector<Expr> early_loads(std::span<const Expr> values) {
  std::vector<Expr> loads;
  std::vector<Expr> loop_variables;
  for (const Expr& value : values) {
    visit(value, [&](const Expr& part) {
      if (part.op() == Op::Reduce) loop_variables.push_back(part.operand(0));
      if (part.op() == Op::Load && !part.operand(0)->reads_data && !part.operand(1)->reads_data &&
          std::ranges::count(loads, part) == 0)
        loads.push_back(part);
    });
  }
  for (const Expr& variable : loop_variables)
    std::erase_if(loads, [&](const Expr& load) { return mentions(load, variable->name); });
  return loads;
}

}  // namespace

Expr Parameters::add(std::string_view name, const Expr& extent) {
  Expr variable = Expr::index(text("%{}", name), extent);
  declaration_ += text(", {} {}", register_type(variable), name);
  return variable;
}

Expr Parameters::add_vector(std::string_view name, const Expr& extent, int64_t lanes) {
  lanes_ = lanes;
  return add(name, ceil_div(extent, lanes)) * lanes + lane_variable(lanes);
}

std::vector<Expr> Parameters::add_array(std::string_view name, DType dtype, int64_t count) {
  declaration_ += text(", const {}* {}", register_type(Expr::argument(0, dtype)), name);
  std::vector<Expr> elements;
  for (int64_t i = 0; i < count; ++i) {
    elements.push_back(Expr::argument(static_cast<int>(array_elements_.size()), dtype));
    array_elements_.emplace_back(elements.back(), text("{}[{}]", name, i));
  }
  return elements;
}

Expr Parameters::add_lanes(std::string_view name) {
  declaration_ += text(", const float* {}", name);
  const Expr value = Expr::argument(static_cast<int>(array_elements_.size()), DType::Float32);
  return array_elements_.emplace_back(value, text("{}[lane]", name)).first;
}

Emitter Parameters::emitter(Arguments& arguments) const {
  Emitter emitter(arguments, lanes_);
  for (const auto& [element, code] : array_elements_) emitter.provide(element, code);
  return emitter;
}

void KernelWriter::constants(std::initializer_list<std::pair<std::string_view, int64_t>> values) {
  declare(text("constexpr int {};",
               join(values, ", ", [](const auto& entry) { return text("{} = {}", entry.first, entry.second); })));
}

void KernelWriter::size(std::string_view name, const Expr& size) {
  const std::string code = size.is_constant() ? text("{}", size.value()) : arguments_.size(size);
  declare(text("DEVICE {} {}(const Arguments& args) {{ return {}; }}", register_type(size), name, code));
}

void KernelWriter::assumption(const Node& node) {
  const auto assumption = node.primitive->assumption;
  size("sizes_fit", assumption != nullptr ? select(assumption(node), 1, 0) : Expr(1));
}

void KernelWriter::cluster(int64_t blocks) {
  constants({{"kCluster", blocks}});
  declare(blocks > 1 ? "#define EAVES_CLUSTER __cluster_dims__(kCluster, 1, 1)" : "#define EAVES_CLUSTER");
}

void KernelWriter::combiner(Op combiner, DType dtype) {
  const Expr total = Expr::argument(0, dtype);
  declare(text("using Total = {};", register_type(total)));
  declare(text("DEVICE Total identity() {{ return {}; }}", scalar_code(identity_of(combiner, dtype), {})));
  declare(text("DEVICE Total combine(Total a, Total b) {{ return {}; }}", combine_code(combiner, total, "a", "b")));
}

Expr KernelWriter::element(const Value& value, const Index& index, const Expr& guard) {
  return ops::compose(value, index, std::bind_front(&KernelWriter::load, this), guard);
}

Expr KernelWriter::element_given(const Results& results, const Value& value, const Index& index) {
  std::vector<Expr> held_as_floats;
  const Expr element = ops::compose(value, index, [&](const Value& operand, const Index& at, const Expr& guard) {
    const auto given = results.find(operand.producer);
    if (given == results.end()) return load(operand, at, guard);
    const Expr result = cast(operand.dtype(), given->second);
    if (!is_float(operand.dtype()) && given->second == given_sum()) held_as_floats.push_back(result);
    return std::optional(result);
  });
  // A kernel that sums integers in floats need not convert them there and back.
  return held_as_floats.empty() ? element : transform(element, [&](const Expr& part) {
    return part == cast(DType::Float32, held_as_floats[0]) ? given_sum() : part;
  });
}

void KernelWriter::element_type(DType dtype) {
  declare(text("using Element = {};\n#include \"operands.cuh\"", stored_type(dtype)));
}

void KernelWriter::reader(std::string_view name, const Parameters& parameters, const Expr& value) {
  Emitter emitter = parameters.emitter(arguments_);
  emitter.line(text("EAVES_LANES({}) values[lane] = {};", parameters.lanes(), emitter.value(value)));
  declare(text("template <class T>\nDEVICE void {}({}, T* values) {{\n{}}}", name, parameters.declaration(),
               emitter.body()));
}

void KernelWriter::reader(std::string_view name, const Parameters& parameters, std::span<const Expr> values) {
  Emitter emitter = parameters.emitter(arguments_);
  for (size_t i = 0; i < values.size(); ++i)
    emitter.line(text("EAVES_LANES(1) values[{}] = {};", i, emitter.value(values[i])));
  declare(text("template <class T>\nDEVICE void {}({}, T* values) {{\n{}}}", name, parameters.declaration(),
               emitter.body()));
}

void KernelWriter::writer(std::string_view name, const Parameters& parameters, const Index& index, const Expr& value,
                          size_t output) {
  Emitter emitter = parameters.emitter(arguments_);
  emitter.store(output_offset(index, output), value, output);
  declare(text("DEVICE void {}({}) {{\n{}}}", name, parameters.declaration(), emitter.body()));
}

void KernelWriter::locator(std::string_view name, const Parameters& parameters, const Index& index) {
  Emitter emitter(arguments_, 1);
  emitter.line(text("return args.output + {};", emitter.value(output_offset(index))));
  declare(text("DEVICE auto* {}({}) {{\n{}}}", name, parameters.declaration(), emitter.body()));
}

void KernelWriter::input_locator(std::string_view name, const Parameters& parameters, const Value& input,
                                 const Index& index) {
  const Arguments::Field field = arguments_.input(arguments_.slot_of(input));
  Emitter emitter(arguments_, 1);
  emitter.line(text("return args.{} + {};", field.name, emitter.value(dot(index, field.strides))));
  declare(text("DEVICE auto* {}({}) {{\n{}}}", name, parameters.declaration(), emitter.body()));
}

void KernelWriter::transformer(std::string_view name, const Parameters& parameters, const Expr& value) {
  Emitter emitter = parameters.emitter(arguments_);
  emitter.provide(given_sum(), "values[lane]");
  emitter.line(text("EAVES_LANES({}) values[lane] = {};", parameters.lanes(), emitter.value(value)));
  declare(text("DEVICE void {}({}, float* values) {{\n{}}}", name, parameters.declaration(), emitter.body()));
}

void KernelWriter::activation(std::string_view name, const Match& activated) {
  const Value& result = *activated.outputs[0];
  Emitter emitter(arguments_, 1);
  emitter.provide(given_sum(), "x");
  const Expr value =
      element_given({{&anchor_of(activated), given_sum()}}, result, index_variables("%i", result.shape()));
  emitter.line(text("EAVES_LANES(1) x = {};", emitter.value(cast(DType::Float32, value))));
  declare(text("DEVICE float {}(const Arguments& args, float x) {{\n{}  return x;\n}}", name, emitter.body()));
}

/// Returns the code of Fetched, fetch(), Constants and constants(), and tells `finish` where it will find those loads.
std::string KernelWriter::fetcher(const Parameters& parameters, std::span<const Expr> values,
                                  std::string_view qualifier, Emitter& finish) {
  const std::vector<Expr> loads = early_loads(values);
  const auto gather = [&](bool shared, std::string_view structure, std::string_view head, std::string_view name) {
    Emitter fetch(arguments_, parameters.lanes());
    std::string fields;
    int count = 0;
    for (const Expr& load : loads) {
      const std::optional<Emitter::VectorLoad> vector = fetch.as_vector(load);
      if (!vector || is_shared(load) != shared) continue;
      const std::string field = text("vector{}", count++);
      fields += text(" Vector<{}, {}> {};", stored_type(load.dtype()), vector->lanes, field);
      fetch.line(text("{}.{} = {};", name, field, fetch.load_code(load->slot, *vector, "inside")));
      finish.provide_vector(load, text("{}.{}", name, field), vector->lanes);
    }
    return text("struct {0} {{{1} }};\n{2} {0} {3}, bool inside = true) {{\n  {0} {4};\n{5}  return {4};\n}}\n",
                structure, fields, qualifier, head, name, fetch.body());
  };
  const std::string by_row = gather(false, "Fetched", "fetch(" + parameters.declaration(), "fetched");
  return by_row + gather(true, "Constants", "constants(const Arguments& args, int group", "shared");
}

bool KernelWriter::is_shared(const Expr& load) const {
  bool is_by_channel = shares_constants_ && arguments_.is_constant(load->slot) && always(load.operand(0));
  visit(load.operand(1), [&](const Expr& part) {
    is_by_channel &= !part->name.starts_with('%') || part->name == "%group" || part->name == "%lane";
  });
  return is_by_channel;
}

std::string KernelWriter::finish_head(const Parameters& parameters, std::string_view totals) const {
  return text("DEVICE void finish({}, {}* totals, const Fetched& fetched, {})", parameters.declaration(), totals,
              shares_constants_ ? "const Constants& shared, bool wanted" : "const Constants& = {}, bool = true");
}

void KernelWriter::epilogue(const Parameters& parameters, const Index& index, const Expr& value, DType total) {
  Emitter finish(arguments_, parameters.lanes());
  finish.provide(Expr::argument(0, total), "totals[lane]");
  constants({{"kLanes", parameters.lanes()}});
  declare(fetcher(parameters, std::array{value}, "DEVICE", finish));
  finish.store(output_offset(index), value, 0, store_guard());
  declare(text("{} {{\n{}}}", finish_head(parameters, text("const {}", register_type(Expr::argument(0, total)))),
               finish.body()));
}

void KernelWriter::layer_epilogue(std::string_view structure, const Parameters& parameters, const Index& index,
                                  const Match& layer, const Value* passed_on) {
  const auto stored =
      std::ranges::find_if(match_.outputs, [&](const Value* output) { return layer.covers(output->producer); });
  const Node& anchor = anchor_of(layer);
  const Expr sum = Expr::argument(0, sum_type(site_.multiply.at(&anchor)));
  std::vector<Expr> values;
  for (const Value* result : {stored != match_.outputs.end() ? *stored : nullptr, passed_on})
    if (result != nullptr) values.push_back(element_given({{&anchor, sum}}, *result, index));

  Emitter finish(arguments_, parameters.lanes());
  finish.provide(sum, "totals[lane]");
  declare(text("struct {} {{\nstatic constexpr int kLanes = {};", structure, parameters.lanes()));
  declare(fetcher(parameters, values, "static DEVICE", finish));
  Emitter prefetch(arguments_, parameters.lanes());
  for (const Expr& load : early_loads(values))
    if (const std::optional<Emitter::VectorLoad> vector = prefetch.as_vector(load);
        vector && always(vector->guard) && !is_shared(load))
      prefetch.line(
          text("prefetch_sector(args.{} + {});", arguments_.input(load->slot).name, prefetch.value(vector->offset)));
  declare(text("static DEVICE void prefetch({}) {{\n{}}}", parameters.declaration(), prefetch.body()));
  if (stored != match_.outputs.end()) {
    const auto output = static_cast<size_t>(stored - match_.outputs.begin());
    finish.store(output_offset(index, output), values.front(), output, store_guard());
  }
  if (passed_on != nullptr && ops::is_code(passed_on->dtype())) {
    const std::string value = finish.value(to_be_rounded(values.back()));
    finish.line("Nearest passed[kLanes];");
    finish.line(text("EAVES_LANES(kLanes) passed[lane].value = {};", value));
    finish.line(text("pass_on_packed<{}>(totals, passed);", stored_type(passed_on->dtype())));
  } else if (passed_on != nullptr) {
    finish.line(
        text("EAVES_LANES(kLanes) totals[lane] = same_bits<{}>({});", register_type(sum), finish.value(values.back())));
  }
  declare(text("static {} {{\n{}}}\n}};", finish_head(parameters, register_type(sum)), finish.body()));
}

Kernel KernelWriter::finish(std::string_view family, Launch launch) const {
  launch.kernel = text("eaves_{}", family);
  launch.sizes = arguments_.sizes();
  launch.weights = arguments_.slot_named("weights");
  return {.inputs = arguments_.step_inputs(),
          .source = text("#include \"prelude.cuh\"\n{}constexpr int kThreads = {};\n{}#include \"{}.cuh\"\n",
                         arguments_.declaration(), launch.threads, code_, family),
          .parameters = launch.to_attributes(),
          .arithmetic = arithmetic_,
          .tasks = launch.blocks};
}

std::optional<Expr> KernelWriter::load(const Value& value, const Index& index, const Expr& guard) {
  if (computes(value)) return std::nullopt;
  const int slot = arguments_.slot_of(value);
  const Expr offset = dot(index, arguments_.input(slot).strides);
  return cast(value.dtype(), Expr::load(slot, arguments_.input(slot).dtype, std::array{offset}, guard));
}

Expr KernelWriter::output_offset(const Index& index, size_t output) const {
  return dot(index, site_.view(match_.outputs[output]).strides);
}

}  // namespace eaves::cuda
