// inspect, compare, extract and convert. Results are tuples, with the fields of the package's classes in their order.
#include "eaves/tools.h"

#include "plain.h"

namespace eaves::python {
namespace {

using Words = std::vector<std::string>;

nb::object plain_axis(const TensorSummary::Axis& axis) {
  if (!axis.size) return axis.name.empty() ? nb::none() : readable(axis.name);
  return axis.size->min == axis.size->max ? nb::cast(axis.size->min) : nb::cast(triple_of(*axis.size));
}

auto plain_tensors(const std::vector<TensorSummary>& tensors) {
  return each(tensors, [](const TensorSummary& tensor) {
    return nb::make_tuple(readable(tensor.name), tensor.dtype,
                          tensor.shape ? nb::cast(each(*tensor.shape, plain_axis)) : nb::none());
  });
}

nb::dict plain_inspection(const Inspection& report) {
  nb::dict plain;
  plain["format"] = report.format;
  plain["producer"] = readable(report.producer);
  plain["opsets"] = plain_map(report.opsets);
  plain["metadata"] = plain_map(report.metadata);
  plain["signatures"] = each(report.signatures, [](const Inspection::Signature& signature) {
    return nb::make_tuple(readable(signature.name), each(signature.tags, readable), plain_tensors(signature.inputs),
                          plain_tensors(signature.outputs));
  });
  plain["inputs"] = plain_tensors(report.inputs);
  plain["outputs"] = plain_tensors(report.outputs);
  plain["operators"] = plain_map(report.operators);
  plain["nodes"] = each(report.nodes, [](const Inspection::Node& node) {
    return nb::make_tuple(readable(node.name), readable(node.op), each(node.inputs, readable),
                          plain_tensors(node.outputs));
  });
  plain["parameters"] = report.parameters;
  plain["parameter_bytes"] = report.parameter_bytes;
  plain["flops"] = report.flops;
  plain["refusal"] = readable(report.refusal);
  plain["unsupported"] = each(report.unsupported, [](const Inspection::UnsupportedNode& node) {
    return nb::make_tuple(readable(node.name), readable(node.op), readable(node.reason));
  });
  plain["precision"] = report.precision ? nb::cast(to_string(*report.precision)) : nb::none();
  plain["lean"] = report.lean;
  plain["plans"] = each(report.plans, [](const Inspection::Plan& plan) {
    return nb::make_tuple(plan.device_name, plan.profile, plain_plan(plan.info));
  });
  return plain;
}

nb::tuple plain_comparison(const TensorComparison& tensor) {
  const auto tuple = [](const Dims& dims) { return nb::tuple(nb::cast(dims)); };
  return nb::make_tuple(readable(tensor.name), readable(tensor.node), readable(tensor.op), tensor.is_output,
                        to_string(tensor.dtype), tuple(tensor.shape), tuple(tensor.expected_shape), tensor.error,
                        tensor.tolerance, tuple(tensor.worst_index), tensor.value, tensor.expected_value,
                        to_string(tensor.precision));
}

ReadOptions read_options(const PlainProfile& sizes, std::string signature, Words tags) {
  return {profile_of(sizes), std::move(signature), std::move(tags), log_in_python};
}

std::string path_of(const nb::bytes& path) { return {path.c_str(), path.size()}; }

nb::dict inspect_source(const nb::bytes& source, bool is_path, const ReadOptions& reading, const Words& outputs,
                        bool nodes) {
  const InspectOptions options{reading, outputs, nodes};
  return plain_inspection(
      open_source(source, is_path, [&](auto origin) { return inspect(std::move(origin), options); }));
}

nb::tuple compare_engine(const Engine& engine, const HostInputs& inputs, const HostInputs& expected,
                         std::optional<double> tolerance, bool all, const CommonOptions& common) {
  const NamedTensors tensors = borrow_tensors(inputs);
  const CompareOptions options{borrow_tensors(expected), tolerance, all, common.log, common.progress};
  const Agreement found = without_gil([&] { return compare(engine, tensors, options); });
  return nb::make_tuple(each(found.tensors, plain_comparison),
                        found.agrees() ? nb::none() : nb::object(plain_comparison(*found.first_difference)),
                        found.reference_sides_with_engine);
}

void convert_source(const nb::bytes& source, bool is_path, const nb::bytes& destination, const ReadOptions& reading,
                    bool external_data) {
  const std::string path = path_of(destination);
  open_source(source, is_path, [&](auto origin) { convert(std::move(origin), path, {reading, external_data}); });
}

void extract_source(const nb::bytes& source, bool is_path, const nb::bytes& destination, const ReadOptions& reading,
                    bool external_data, const Words& from, const Words& to,
                    const std::map<std::string, std::string>& dtypes) {
  ExtractOptions options{{reading, external_data}, from, to};
  for (const auto& [tensor, name] : dtypes) options.dtypes[tensor] = dtype_named(name);
  const std::string path = path_of(destination);
  open_source(source, is_path, [&](auto origin) { extract(std::move(origin), path, options); });
}

}  // namespace

void define_tools(nb::module_& module) {
  nb::class_<ReadOptions>(module, "ReadOptions").def(nb::new_(&read_options));
  module.def("inspect", inspect_source);
  module.def("compare", compare_engine, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
  module.def("convert", convert_source);
  module.def("extract", extract_source);
}

}  // namespace eaves::python
