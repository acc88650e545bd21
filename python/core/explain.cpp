// Explanations stay opaque here: the package reads their figures from their JSON.
#include "eaves/explain.h"

#include "plain.h"

namespace eaves::python {
namespace {

template <class Report>
nb::class_<Report> define_report(nb::module_& module, const char* name) {
  return nb::class_<Report>(module, name)
      .def("json", [](const Report& report) { return to_json(report); })
      .def("html", [](const Report& report) { return to_html(report); })
      .def("trace", [](const Report& report) { return to_trace(report); });
}

Explanation explain(const Engine& engine, const HostInputs& inputs, const CommonOptions& common,
                    const nb::bytes& source, bool source_is_engine, bool baseline, bool errors) {
  const NamedTensors tensors = borrow_tensors(inputs);
  const ExplainOptions options{
      {source.c_str(), source.size()}, source_is_engine, baseline, common.log, common.progress, errors};
  return without_gil([&] { return engine.explain(tensors, options); });
}

}  // namespace

void define_explanations(nb::module_& module) {
  define_report<Explanation>(module, "Explanation").def("text", [](const Explanation& explanation, bool full) {
    return to_string(explanation, full ? Detail::Full : Detail::Brief);
  });
  define_report<Comparison>(module, "Comparison").def("text", [](const Comparison& comparison) {
    return to_string(comparison);
  });
  module.def("explain", explain);
  module.def("versus", versus);
  module.def("sweep", sweep);
}

}  // namespace eaves::python
