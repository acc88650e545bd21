// Samples, scales and error budgets.
#include "precision.h"

#include "eaves/scales.h"
#include "eaves/tools.h"

namespace eaves::python {
namespace {

using Ranges = std::map<std::string, std::array<double, 2>>;
using Rules = std::vector<std::pair<std::string, std::string>>;

PrecisionOptions precision_options(std::function<nb::object()> next_sample, int64_t sample_count,
                                   std::string_view calibration, const Scales* scales, std::optional<double> max_error,
                                   const Rules& rules) {
  return {std::move(next_sample),
          sample_count,
          parse_calibration(calibration),
          scales != nullptr ? std::make_shared<const Scales>(*scales) : nullptr,
          max_error,
          each(rules, [](const auto& rule) { return LayerPrecision{rule.first, parse_precision(rule.second)}; })};
}

Scales scales_of(const Ranges& ranges) {
  Scales scales;
  for (const auto& [name, range] : ranges) scales.tensors[name] = {range[0], range[1]};
  return scales;
}

nb::dict ranges_of(const Scales& scales) {
  nb::dict ranges;
  for (const auto& [name, range] : scales.tensors) ranges[readable(name)] = nb::make_tuple(range.low, range.high);
  return ranges;
}

ScalesFormat format_of(bool for_tensorrt) { return for_tensorrt ? ScalesFormat::TensorRt : ScalesFormat::Eaves; }

nb::object plain_budget(const Engine& engine) {
  const std::shared_ptr<const ErrorBudget> budget = budget_of(engine);
  if (budget == nullptr) return nb::none();
  const auto plain_layer = [](const ErrorBudget::Layer& layer) {
    return nb::make_tuple(readable(layer.name), to_string(layer.precision), layer.reason, layer.sensitivity);
  };
  return nb::make_tuple(each(budget->layers, plain_layer), budget->max_error, budget->error, budget->held_out_error,
                        budget->samples, budget->held_out_samples);
}

}  // namespace

void PrecisionOptions::apply_to(BuildOptions& options) const {
  const auto read = [this](int64_t /*index*/) -> std::optional<Sample> {
    const nb::gil_scoped_acquire gil;
    const nb::object given = next_sample();
    if (given.is_none()) return std::nullopt;
    const auto arrays = nb::cast<HostInputs>(given);
    Sample sample{borrow_tensors(arrays)};
    for (auto& [name, tensor] : sample.inputs) tensor = tensor.clone();
    return sample;
  };
  if (next_sample) options.samples = {read, sample_count};
  options.calibration = calibration;
  options.scales = scales;
  options.max_error = max_error;
  options.layer_precisions = layer_precisions;
}

void define_precision(nb::module_& module) {
  const auto text_of = [](const nb::bytes& bytes) { return std::string(bytes.c_str(), bytes.size()); };
  nb::class_<Scales>(module, "Scales")
      .def(nb::new_(&scales_of))
      .def_static("parse", [=](const nb::bytes& content) { return parse_scales(text_of(content)); })
      .def_static("load", [=](const nb::bytes& path) { return load_scales(text_of(path)); })
      .def("ranges", ranges_of)
      .def("origin", [](const Scales& scales) { return nb::make_tuple(readable(scales.method), scales.samples); })
      .def("save", [=](const Scales& scales, const nb::bytes& path,
                       bool for_tensorrt) { save_scales(scales, text_of(path), format_of(for_tensorrt)); })
      .def("serialize", [](const Scales& scales, bool for_tensorrt) {
        const std::string content = serialize(scales, format_of(for_tensorrt));
        return nb::bytes(content.data(), content.size());
      });
  nb::class_<PrecisionOptions>(module, "PrecisionOptions")
      .def(nb::new_(&precision_options), nb::arg().none(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(),
           nb::arg());
  module.def("scales_of", [](const Engine& engine) {
    return engine.options().scales != nullptr ? std::optional(*engine.options().scales) : std::nullopt;
  });
  module.def("budget_of", plain_budget);
  module.def("calibrate", [](const nb::bytes& source, bool is_path, const CommonOptions& common,
                             const ReadOptions& reading, const PrecisionOptions& precision) {
    BuildOptions options{common};
    options.profiles = {reading.sizes};
    options.signature = reading.signature;
    options.tags = reading.tags;
    precision.apply_to(options);
    return open_source(source, is_path, [&](auto origin) { return calibrate(std::move(origin), options); });
  });
}

}  // namespace eaves::python
