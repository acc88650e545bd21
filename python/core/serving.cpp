// What serves many requests: memory, streams, other devices and new weights.
#include "eaves/refit.h"
#include "plain.h"

namespace eaves::python {

void define_serving(nb::module_& module) {
  module.def("arena_bytes", &Engine::arena_bytes, nb::arg(), nb::arg().none());
  module.def("allocate_pinned", [](const Engine& engine, size_t bytes) {
    const std::shared_ptr<void> memory = engine.allocate_pinned(bytes);
    return Bytes(memory.get(), {bytes}, keeping(memory));
  });
  module.def("create_stream", [](const Engine& engine) {
    const DeviceStream stream = engine.create_stream();
    return std::pair(reinterpret_cast<uintptr_t>(stream.handle()), keeping(stream));
  });
  module.def("threads_of", [](const Engine& engine) { return engine.options().threads; });
  module.def("to", [](const Engine& engine, const std::string& device) {
    return without_gil([&] { return engine.to(device); });
  });

  module.def("weights_of", [](const Engine& engine) {
    std::map<std::string, HostArray> arrays;
    for (const auto& [name, weight] : weights_of(engine)) arrays.emplace(name, share_tensor(weight));
    return arrays;
  });
  module.def("refit", [](const Engine& engine, const HostInputs& weights) {
    const NamedTensors tensors = borrow_tensors(weights);
    return without_gil([&] { return refit(engine, tensors); });
  });
  module.def("refit_from_model", [](const Engine& engine, const nb::bytes& source, bool is_path) {
    return open_source(source, is_path, [&](auto origin) { return refit(engine, std::move(origin)); });
  });
}

}  // namespace eaves::python
