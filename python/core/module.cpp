// eaves._core: the C++ API in plain tuples and dicts, without the GIL wherever it works or waits.
// The package around it gives users their classes.
#include <mutex>
#include <span>
#include <utility>

#include "eaves/system.h"
#include "explain.h"
#include "plain.h"
#include "precision.h"

namespace eaves::python {
namespace {

using PlainFrames = std::tuple<std::map<std::string, std::string>, int, std::vector<double>, std::vector<double>>;

PlainProfile plain_profile(const Profile& profile) {
  PlainProfile plain;
  for (const auto& [name, shape] : profile.shapes) plain.first[name] = each(shape, triple_of);
  for (const auto& [name, range] : profile.dims) plain.second[name] = triple_of(range);
  return plain;
}

auto plain_tensor(const TensorInfo& info) {
  return std::tuple(info.name, to_string(info.dtype), each(info.shape, triple_of), info.dim_names, info.depends_on_data,
                    info.has_rank, info.is_sequence, info.is_optional, info.format);
}

void raise_in_python(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("eaves.errors").attr("BY_KIND")[static_cast<int>(error.kind())];
    PyErr_SetObject(type.ptr(), readable(error.what()).ptr());
  }
}

CommonOptions common_options(std::string device, std::string cache, int threads,
                             std::function<bool(std::string_view, int64_t, int64_t)> progress) {
  return {std::move(device), std::move(cache), threads, log_in_python,
          [report = std::move(progress)](const Progress& now) { return report(now.phase, now.done, now.total); }};
}

BuildOptions build_options(const CommonOptions& common, std::string_view precision,
                           const std::vector<PlainProfile>& profiles, const std::vector<std::string>& outputs,
                           int effort, const std::string& tactics_from, const std::string& target,
                           const std::map<std::string, std::string>& metadata, const std::string& signature,
                           const std::vector<std::string>& tags, std::optional<int64_t> workspace, bool own_kernels,
                           const std::map<std::string, std::string>& io_types,
                           const std::vector<std::string>& channels_first, const PlainFrames& frames) {
  BuildOptions options{common, parse_precision(precision), each(profiles, profile_of), outputs};
  options.signature = signature;
  options.tags = tags;
  options.effort = effort;
  options.tactics_from = tactics_from;
  options.target = target;
  options.metadata = metadata;
  options.workspace = workspace.value_or(kDefaultWorkspace);
  options.own_kernels = own_kernels;
  for (const auto& [name, dtype] : io_types) options.io_types[name] = dtype_named(dtype);
  options.channels_first = channels_first;
  const auto& [formats, fit, mean, deviation] = frames;
  options.input_formats = formats;
  options.pictures = {static_cast<Fit>(fit), mean, deviation};
  return options;
}

Engine build_engine(const nb::bytes& source, bool is_path, BuildOptions options, const PrecisionOptions& precision) {
  precision.apply_to(options);
  return open_source(source, is_path, [&](auto origin) { return build(std::move(origin), options); });
}

Engine load_engine(const nb::bytes& source, bool is_path, const CommonOptions& common, const std::string& replan) {
  const std::map<std::string, Replan> choices = {
      {"auto", Replan::Auto}, {"never", Replan::Never}, {"always", Replan::Always}};
  if (!choices.contains(replan))
    throw Error(ErrorKind::Usage, "unknown replan '" + replan + "'; the choices are auto, never and always");
  const LoadOptions options{common, choices.at(replan)};
  return open_source(source, is_path, [&](auto origin) { return load(std::move(origin), options); });
}

auto plain_system() {
  const System system = without_gil(survey);
  return std::tuple(
      each(system.devices, [](const System::Device& device) { return std::pair(device.name, device.description); }),
      system.why_no_gpu,
      each(system.libraries, [](const System::Library& it) { return std::tuple(it.name, it.version, it.path); }));
}

/// A Context on Python's arrays.
class ArrayContext {
 public:
  explicit ArrayContext(const Engine& engine)
      : engine_(engine), context_(engine.create_context()), residence_(engine) {}

  std::vector<Dims> output_shapes(const std::vector<Dims>& input_shapes) const {
    return context_.output_shapes(input_shapes);
  }

  void use_arena(nb::handle array) {
    const auto turn = take_turn();
    TensorView view{.shape = {0}};
    DeviceArray memory;
    if (!array.is_none()) memory = residence_.import(array, Residence::Role::Output, "arena", view);
    const int64_t bytes = byte_size_of(view);
    if (view.on_host || view.shape.size() != 1 ||
        (view.shape[0] > 1 && !view.byte_strides.empty() && view.byte_strides[0] * view.shape[0] != bytes))
      throw Error(ErrorKind::Usage, "an arena is a contiguous array with one axis, on the engine's device");
    context_.use_arena(view.data, bytes);
    in_use_.push_back(std::exchange(arena_, std::move(memory)));
  }

  void enqueue(const std::vector<nb::handle>& inputs, const std::vector<nb::handle>& outputs, uintptr_t stream) {
    const auto turn = take_turn();
    std::vector<DeviceArray> arrays;
    import(inputs, Residence::Role::Input, engine_.inputs(), inputs_, arrays);
    import(outputs, Residence::Role::Output, engine_.outputs(), outputs_, arrays);
    without_gil([&] { context_.enqueue(inputs_, outputs_, as_pointer(stream)); });
    in_use_ = std::move(arrays);
  }

  std::vector<Dims> wait() {
    const auto turn = take_turn();
    const std::vector<DeviceArray> arrays = std::exchange(in_use_, {});
    return each(without_gil([&] { return context_.wait(); }), [](const TensorView& result) { return result.shape; });
  }

  /// Copies an output of the last request out of the context's memory, and waits.
  void fetch(size_t output, nb::handle to, uintptr_t stream) {
    const auto turn = take_turn();
    TensorView view;
    const DeviceArray array = residence_.import(to, Residence::Role::Output, engine_.outputs().at(output).name, view);
    without_gil([&] {
      const TensorView result = context_.wait().at(output);
      if (result.dtype != view.dtype || result.shape != view.shape)
        throw Error(ErrorKind::Usage, "the array does not fit the output");
      context_.enqueue_copy(view.data, result.data, byte_size_of(view), as_pointer(stream));
      context_.wait();
    });
  }

  auto run(const HostInputs& inputs) {
    const auto turn = take_turn();
    const NamedTensors tensors = borrow_tensors(inputs);
    return adopt_tensors(without_gil([&] { return context_.run(tensors); }));
  }

 private:
  static void* as_pointer(uintptr_t stream) { return reinterpret_cast<void*>(stream); }

  std::unique_lock<std::mutex> take_turn() {
    std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) throw Error(ErrorKind::Usage, "another thread is using this context; give each thread its own");
    return lock;
  }

  /// The context refuses a wrong number of views.
  void import(std::span<const nb::handle> given, Residence::Role role, std::span<const TensorInfo> infos,
              std::vector<TensorView>& views, std::vector<DeviceArray>& arrays) const {
    views.resize(given.size());
    for (size_t i = 0; i < std::min(given.size(), infos.size()); ++i) {
      if (given[i].is_none() && infos[i].depends_on_data) {
        views[i] = {.dtype = infos[i].dtype};
      } else {
        arrays.push_back(residence_.import(given[i], role, infos[i].name, views[i]));
      }
    }
  }

  Engine engine_;
  Context context_;
  Residence residence_;
  std::mutex mutex_;
  DeviceArray arena_;
  std::vector<TensorView> inputs_, outputs_;
  std::vector<DeviceArray> in_use_;  ///< Those of the last request, which may still be running.
};

void define_engine(nb::module_& module) {
  nb::class_<Engine>(module, "Engine")
      .def("inputs", [](const Engine& engine) { return each(engine.inputs(), plain_tensor); })
      .def("outputs", [](const Engine& engine) { return each(engine.outputs(), plain_tensor); })
      .def("device", &Engine::device)
      .def("device_name", &Engine::device_name)
      .def("metadata", &Engine::metadata)
      .def("options",
           [](const Engine& engine) {
             const BuildOptions& options = engine.options();
             return std::tuple(to_string(options.precision), each(options.profiles, plain_profile), options.outputs,
                               options.effort, options.target, options.workspace, options.own_kernels);
           })
      .def("plan", [](const Engine& engine, size_t profile) { return plain_plan(engine.plan(profile)); })
      .def("run",
           [](const Engine& engine, const HostInputs& inputs) {
             const NamedTensors tensors = borrow_tensors(inputs);
             return adopt_tensors(without_gil([&] { return engine.run(tensors); }));
           })
      .def("allocate", [](const Engine& engine, const std::string& dtype,
                          const Dims& shape) { return Residence(engine).allocate(engine, dtype, shape); })
      .def("save",
           [](const Engine& engine, const nb::bytes& path) {
             const std::string name(path.c_str(), path.size());
             without_gil([&] { engine.save(name); });
           })
      .def("serialize", [](const Engine& engine) {
        const std::vector<std::byte> bytes = without_gil([&] { return engine.serialize(); });
        return nb::bytes(bytes.data(), bytes.size());
      });
}

}  // namespace
}  // namespace eaves::python

NB_MODULE(_core, module) {
  using namespace eaves;
  using namespace eaves::python;

  nb::register_exception_translator(raise_in_python);
  nb::class_<CommonOptions>(module, "CommonOptions").def(nb::new_(&common_options));
  nb::class_<BuildOptions>(module, "BuildOptions").def(nb::new_(&build_options));
  nb::class_<TensorView>(module, "View")
      .def(nb::new_([](uintptr_t address, std::string_view dtype, Dims shape, Dims byte_strides, bool on_host) {
             return TensorView{reinterpret_cast<void*>(address), dtype_named(dtype), std::move(shape),
                               std::move(byte_strides), on_host};
           }),
           nb::arg("address"), nb::arg("dtype"), nb::arg("shape"), nb::arg("byte_strides") = Dims(),
           nb::arg("on_host") = false);
  define_engine(module);
  define_explanations(module);
  define_operators(module);
  define_precision(module);
  define_serving(module);
  define_tools(module);
  nb::class_<ArrayContext>(module, "Context")
      .def(nb::init<const Engine&>())
      .def("output_shapes", &ArrayContext::output_shapes)
      .def("use_arena", &ArrayContext::use_arena, nb::arg().none())
      .def("enqueue", &ArrayContext::enqueue)
      .def("wait", &ArrayContext::wait)
      .def("fetch", &ArrayContext::fetch)
      .def("run", &ArrayContext::run);
  module.def("build", build_engine);
  module.def("load", load_engine);
  module.def("survey", plain_system);
  module.def("version", version);
}
