#include "backends/cuda/codegen/kernel_writer.h"

#include "backends/cuda/codegen/scalar_code.h"
#include "base/text.h"
#include "ops/compose.h"

namespace eaves::cuda {
namespace {

/// The loads whose addresses need no data and no loop.
std::vector<Expr> early_loads(const Expr& value) {
  std::vector<Expr> loads;
  std::vector<Expr> loop_variables;
  visit(value, [&](const Expr& part) {
    if (part.op() == Op::Reduce) loop_variables.push_back(part.operand(0));
    if (part.op() == Op::Load && !part.operand(0)->reads_data && !part.operand(1)->reads_data) loads.push_back(part);
  });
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

void KernelWriter::constants(std::initializer_list<std::pair<std::string_view, int64_t>> values) {
  declare(text("constexpr int {};",
               join(values, ", ", [](const auto& entry) { return text("{} = {}", entry.first, entry.second); })));
}

void KernelWriter::size(std::string_view name, const Expr& size) {
  const std::string code = size.is_constant() ? text("{}", size.value()) : arguments_.size(size);
  declare(text("DEVICE {} {}(const Arguments& args) {{ return {}; }}", register_type(size), name, code));
}

Expr KernelWriter::element(const Value& value, const Index& index, const Expr& guard) {
  return ops::compose(value, index, std::bind_front(&KernelWriter::load, this), guard);
}

Expr KernelWriter::element_after(const Node& anchor, const Expr& total, const Index& index) {
  return ops::compose(*match_.outputs[0], index, [&](const Value& value, const Index& at, const Expr& guard) {
    return value.producer == &anchor ? cast(value.dtype(), total) : load(value, at, guard);
  });
}

void KernelWriter::reader(std::string_view name, const Parameters& parameters, const Expr& value) {
  Emitter emitter(arguments_, parameters.lanes());
  emitter.line(text("EAVES_LANES({}) values[lane] = {};", parameters.lanes(), emitter.value(value)));
  declare(text("template <class T>\nDEVICE void {}({}, T* values) {{\n{}}}", name, parameters.declaration(),
               emitter.body()));
}

void KernelWriter::writer(std::string_view name, const Parameters& parameters, const Index& index, const Expr& value) {
  Emitter emitter(arguments_, parameters.lanes());
  emitter.store(output_offset(index), value);
  declare(text("DEVICE void {}({}) {{\n{}}}", name, parameters.declaration(), emitter.body()));
}

void KernelWriter::epilogue(const Parameters& parameters, const Index& index, const Expr& value, DType total) {
  Emitter fetch(arguments_, parameters.lanes());
  Emitter finish(arguments_, parameters.lanes());
  finish.provide(Expr::argument(0, total), "totals[lane]");
  std::string fields;
  int count = 0;
  for (const Expr& load : early_loads(value)) {
    const std::optional<Emitter::VectorLoad> vector = fetch.as_vector(load);
    if (!vector) continue;
    const std::string field = text("vector{}", count++);
    fields += text(" Vector<{}, {}> {};", stored_type(load.dtype()), vector->lanes, field);
    fetch.line(text("fetched.{} = {};", field, fetch.load_code(load->slot, *vector, "inside")));
    finish.provide(load,
                   text("{}(element(fetched.{}, {}))", register_type(load), field, vector->lanes > 1 ? "lane" : "0"));
  }
  finish.store(output_offset(index), value);

  constants({{"kLanes", parameters.lanes()}});
  declare(text("struct Fetched {{{} }};", fields));
  declare(text("DEVICE Fetched fetch({}, bool inside = true) {{\n  Fetched fetched;\n{}  return fetched;\n}}",
               parameters.declaration(), fetch.body()));
  declare(text("DEVICE void finish({}, const {}* totals, const Fetched& fetched) {{\n{}}}", parameters.declaration(),
               register_type(Expr::argument(0, total)), finish.body()));
}

Kernel KernelWriter::finish(std::string_view family, Launch launch) const {
  launch.kernel = text("eaves_{}", family);
  launch.sizes = arguments_.sizes();
  return {.inputs = arguments_.step_inputs(),
          .source = text("#include \"prelude.cuh\"\n{}constexpr int kThreads = {};\n{}#include \"{}.cuh\"\n",
                         arguments_.declaration(), launch.threads, code_, family),
          .parameters = launch.to_attributes()};
}

std::optional<Expr> KernelWriter::load(const Value& value, const Index& index, const Expr& guard) {
  if (computes(value)) return std::nullopt;
  const int slot = arguments_.slot_of(value);
  const Expr offset = value.constant ? flatten(index, value.shape()) : dot(index, site_.view(&value).strides);
  return cast(value.dtype(), Expr::load(slot, arguments_.input(slot).dtype, std::array{offset}, guard));
}

Expr KernelWriter::output_offset(const Index& index) const { return dot(index, site_.view(match_.outputs[0]).strides); }

}  // namespace eaves::cuda
