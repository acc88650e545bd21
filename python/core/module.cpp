// eaves._core: the C++ API in plain tuples and dicts, without the GIL wherever it works or waits.
// The package around it gives users their classes.
#include <algorithm>
#include <mutex>
#include <span>
#include <utility>

#include "eaves/scales.h"
#include "eaves/system.h"
#include "plain.h"
#include "precision.h"

namespace eaves::python {
namespace {

using Names = std::map<std::string, std::string>;

constexpr std::array<std::string_view, 3> kResizes = {"stretch", "crop", "letterbox"};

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
    const nb::object type = nb::module_::import_("eaves.errors").attr("_BY_KIND")[static_cast<int>(error.kind())];
    PyErr_SetObject(type.ptr(), readable(error.what()).ptr());
  }
}

CommonOptions common_options(std::string device, std::string cache, int threads,
                             std::function<bool(std::string_view, int64_t, int64_t)> progress) {
  return {std::move(device), std::move(cache), threads, log_in_python,
          [report = std::move(progress)](const Progress& now) { return report(now.phase, now.done, now.total); }};
}

/// The options that Python holds as C++ does, by the names that eaves.build has for them.
template <class Options, class Visit>
void for_each_plain_option(Options& options, const Visit& visit) {
  visit("outputs", options.outputs);
  visit("signature", options.signature);
  visit("tags", options.tags);
  visit("input_formats", options.input_formats);
  visit("mean", options.pictures.mean);
  visit("std", options.pictures.deviation);
  visit("effort", options.effort);
  visit("target", options.target);
  visit("metadata", options.metadata);
  visit("workspace", options.workspace);
  visit("own_kernels", options.own_kernels);
  visit("channels_first", options.channels_first);
  visit("lean", options.lean);
}

/// An option that is None keeps its default.
BuildOptions build_options(const CommonOptions& common, const nb::dict& given) {
  const auto take = [&](const char* name, auto& option) {
    const nb::object value = given[name];
    if (!value.is_none() && !nb::try_cast(value, option))
      throw Error(ErrorKind::Usage,
                  std::string(name) + " cannot be " + nb::repr(value).c_str() + "; see help(eaves.build) for its type");
  };
  BuildOptions options{common};
  for_each_plain_option(options, take);
  take("tactics_from", options.tactics_from);
  options.profiles = each(nb::cast<std::vector<PlainProfile>>(given["profiles"]), profile_of);

  std::string precision;
  std::string resize;
  Names io_types;
  take("precision", precision);
  take("resize", resize);
  take("io_types", io_types);
  options.precision = parse_precision(precision);
  for (const auto& [name, dtype] : io_types) options.io_types[name] = dtype_named(dtype);
  const auto* const way = std::ranges::find(kResizes, resize);
  if (way == kResizes.end())
    throw Error(ErrorKind::Usage, "unknown resize '" + resize + "'; the choices are stretch, crop and letterbox");
  options.pictures.resize = static_cast<Resize>(way - kResizes.begin());
  if (options.input_formats.empty() && options.pictures != PictureOptions())
    throw Error(ErrorKind::Usage,
                "resize, mean and std apply to frames; name the inputs that take those in input_formats");
  return options;
}

nb::dict plain_options(const BuildOptions& options) {
  nb::dict plain;
  for_each_plain_option(options, [&]<class Option>(const char* name, const Option& option) {
    if constexpr (std::same_as<Option, Names>)
      plain[name] = plain_map(option);
    else
      plain[name] = option;
  });
  Names io_types;
  for (const auto& [name, dtype] : options.io_types) io_types[name] = to_string(dtype);
  plain["io_types"] = io_types;
  plain["precision"] = to_string(options.precision);
  plain["profiles"] = each(options.profiles, plain_profile);
  plain["resize"] = kResizes.at(static_cast<size_t>(options.pictures.resize));
  plain["calibration"] = to_string(options.calibration);
  plain["layer_precisions"] = each(options.layer_precisions, [](const LayerPrecision& rule) {
    return std::pair(rule.pattern, to_string(rule.precision));
  });
  return plain;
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

bool is_contiguous(const TensorView& view) {
  if (view.byte_strides.empty() || byte_size_of(view) == 0) return true;
  if (view.byte_strides.size() != view.shape.size()) return false;
  int64_t stride = byte_size_of({.dtype = view.dtype});
  for (size_t axis = view.shape.size(); axis-- > 0; stride *= view.shape[axis])
    if (view.shape[axis] > 1 && view.byte_strides[axis] != stride) return false;
  return true;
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
    if (view.on_host || view.shape.size() != 1 || !is_contiguous(view))
      throw Error(ErrorKind::Usage, "an arena is a contiguous array with one axis, on the engine's device");
    context_.use_arena(view.data, byte_size_of(view));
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
      const std::vector<TensorView> results = context_.wait();
      if (results.empty()) throw Error(ErrorKind::Usage, "there is nothing to fetch; enqueue a request first");
      const TensorView& result = results.at(output);
      if (result.dtype != view.dtype || result.shape != view.shape || !is_contiguous(view))
        throw Error(ErrorKind::Usage,
                    "the array does not fit the output; give a contiguous one of its type, and of the shape that "
                    "wait() returns");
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
      .def("metadata", [](const Engine& engine) { return plain_map(engine.metadata()); })
      .def("options", [](const Engine& engine) { return plain_options(engine.options()); })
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
           nb::arg("address"), nb::arg("dtype"), nb::arg("shape"), nb::kw_only(), nb::arg("byte_strides") = Dims(),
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
