// The functions of eaves/c.h, on the public C++ API.
#include "c/boundary.h"
#include "c/options.h"
#include "eaves/explain.h"
#include "eaves/refit.h"

using namespace eaves;
using namespace eaves::c;

static_assert(EAVES_UINT2 == static_cast<int>(DType::UInt2) && EAVES_BOOL == static_cast<int>(DType::Bool));
static_assert(EAVES_INTERNAL == EAVES_BAD_INPUT + static_cast<int>(ErrorKind::Internal));
static_assert(EAVES_LOG_WARNING == static_cast<int>(LogLevel::Warning) && EAVES_SIZE_FROM_DATA == kSizeFromData);
static_assert(sizeof(eaves_size_range) == sizeof(SizeRange) && std::is_standard_layout_v<SizeRange>);

struct eaves_engine {
  Engine engine;
};

struct eaves_resource {
  void* address;
  size_t size;
  std::shared_ptr<void> owner;
};

struct eaves_context {
  Engine engine;
  Context context;
  // What the last call returned, and what that points to.
  std::vector<eaves_tensor> returned;
  std::vector<TensorView> views;
  NamedTensors tensors;

  const eaves_tensor* keep(std::vector<TensorView> results) {
    views = std::move(results);
    returned.clear();
    for (const TensorView& view : views)
      returned.push_back({view.data, static_cast<eaves_dtype>(view.dtype), static_cast<int32_t>(view.shape.size()),
                          view.shape.data(), nullptr, view.on_host});
    return returned.empty() ? nullptr : returned.data();
  }
};

namespace {

thread_local std::string last_error;

const Engine& engine_of(const eaves_engine* engine) { return needed(engine, "engine")->engine; }
Context& context_of(eaves_context* context) { return needed(context, "context")->context; }

/// Gives the caller a new object, of what `make` returns.
template <class Object, class Make>
eaves_status create(Object** result, const Make& make) {
  return status_of([&] {
    needed(result, "the place for the result");
    *result = new Object{make()};
  });
}

template <class Owner, class Locate>
eaves_resource resource_of(Owner owner, size_t size, const Locate& locate) {
  const auto shared = std::make_shared<Owner>(std::move(owner));
  return {locate(*shared), size, shared};
}

template <class Container>
eaves_resource resource_of(Container bytes) {
  const size_t size = bytes.size();
  return resource_of(std::move(bytes), size, [](Container& kept) { return kept.data(); });
}

std::vector<std::byte> copy_of(const void* bytes, size_t size) {
  const auto given = array_of(static_cast<const std::byte*>(bytes), size, "bytes");
  return {given.begin(), given.end()};
}

std::vector<TensorView> views_of(const eaves_tensor* tensors, size_t count, const char* name) {
  std::vector<TensorView> views;
  for (const eaves_tensor& tensor : array_of(tensors, count, name)) {
    if (tensor.dtype < 0 || tensor.dtype > EAVES_UINT2 || tensor.rank < 0)
      misused(std::string(name) + "[" + std::to_string(views.size()) + "] has an unknown dtype or a negative rank");
    const auto shape = array_of(tensor.shape, tensor.rank, "shape");
    const std::span strides(tensor.byte_strides, tensor.byte_strides != nullptr ? tensor.rank : 0);
    views.push_back({tensor.data, static_cast<DType>(tensor.dtype), Dims(shape.begin(), shape.end()),
                     Dims(strides.begin(), strides.end()), tensor.on_host != 0});
  }
  return views;
}

void describe(const std::vector<TensorInfo>& tensors, size_t index, eaves_tensor_info* to) {
  if (index >= tensors.size())
    misused("the index is " + std::to_string(index) + ", but there are only " + std::to_string(tensors.size()));
  const TensorInfo& tensor = tensors[index];
  const eaves_tensor_info info = {.struct_size = size_of(*needed(to, "info"), "info"),
                                  .name = tensor.name.c_str(),
                                  .dtype = static_cast<eaves_dtype>(tensor.dtype),
                                  .rank = tensor.has_rank ? static_cast<int32_t>(tensor.shape.size()) : -1,
                                  .shape = reinterpret_cast<const eaves_size_range*>(tensor.shape.data()),
                                  .depends_on_data = tensor.depends_on_data};
  std::memset(to, 0, info.struct_size);
  std::memcpy(to, &info, std::min(info.struct_size, sizeof info));
}

NamedTensors borrow(const std::vector<TensorView>& views, const std::vector<TensorInfo>& inputs) {
  if (views.size() != inputs.size())
    misused("the number of inputs must be " + std::to_string(inputs.size()) + ", but is " +
            std::to_string(views.size()));
  NamedTensors tensors;
  for (const TensorView& view : views) {
    const std::string& name = inputs[tensors.size()].name;
    if (!view.byte_strides.empty()) misused("input '" + name + "' has strides, which need eaves_context_enqueue()");
    if (view.data == nullptr && std::ranges::count(view.shape, 0) == 0) misused("input '" + name + "' has no data");
    tensors.emplace(name, Tensor::borrow(view.dtype, view.shape, view.data));
  }
  return tensors;
}

}  // namespace

eaves_status eaves::c::report_current_exception() noexcept {
  const auto report = [](ErrorKind kind, const char* message) {
    last_error = message;
    return EAVES_BAD_INPUT + static_cast<eaves_status>(kind);
  };
  try {
    throw;
  } catch (const Error& error) {
    return report(error.kind(), error.what());
  } catch (const std::bad_alloc&) {
    return report(ErrorKind::Resource, "out of memory");  // Short enough to need none.
  } catch (const std::exception& error) {
    return report(ErrorKind::Internal, error.what());
  } catch (...) {
    return report(ErrorKind::Internal, "a callback threw an exception");
  }
}

const char* eaves_last_error() { return last_error.c_str(); }

const char* eaves_version() {
  static const std::string release(version());
  return release.c_str();
}

eaves_status eaves_build(const char* path, const eaves_build_options* options, eaves_engine** engine) {
  return create(engine, [&] { return build(needed(path, "path"), options_of(options)); });
}

eaves_status eaves_build_from_memory(const void* bytes, size_t size, const eaves_build_options* options,
                                     eaves_engine** engine) {
  return create(engine, [&] { return build(copy_of(bytes, size), options_of(options)); });
}

eaves_status eaves_load(const char* path, const eaves_load_options* options, eaves_engine** engine) {
  return create(engine, [&] { return load(needed(path, "path"), options_of(options)); });
}

eaves_status eaves_load_from_memory(const void* bytes, size_t size, const eaves_load_options* options,
                                    eaves_engine** engine) {
  return create(engine, [&] { return load(copy_of(bytes, size), options_of(options)); });
}

eaves_status eaves_refit(const eaves_engine* engine, const char* model_path, eaves_engine** refitted) {
  return create(refitted, [&] { return refit(engine_of(engine), std::string(needed(model_path, "model_path"))); });
}

void eaves_engine_destroy(eaves_engine* engine) { delete engine; }

size_t eaves_engine_input_count(const eaves_engine* engine) { return engine ? engine->engine.inputs().size() : 0; }
size_t eaves_engine_output_count(const eaves_engine* engine) { return engine ? engine->engine.outputs().size() : 0; }

eaves_status eaves_engine_input(const eaves_engine* engine, size_t index, eaves_tensor_info* info) {
  return status_of([&] { describe(engine_of(engine).inputs(), index, info); });
}

eaves_status eaves_engine_output(const eaves_engine* engine, size_t index, eaves_tensor_info* info) {
  return status_of([&] { describe(engine_of(engine).outputs(), index, info); });
}

const char* eaves_engine_device(const eaves_engine* engine) {
  return engine ? engine->engine.device().c_str() : nullptr;
}

const char* eaves_engine_metadata(const eaves_engine* engine, const char* key) {
  if (engine == nullptr || key == nullptr) return nullptr;
  for (const auto& [name, value] : engine->engine.metadata())
    if (name == key) return value.c_str();
  return nullptr;
}

eaves_status eaves_engine_arena_bytes(const eaves_engine* engine, size_t* bytes) {
  return status_of([&] { *needed(bytes, "bytes") = engine_of(engine).arena_bytes(); });
}

eaves_status eaves_engine_save(const eaves_engine* engine, const char* path) {
  return status_of([&] { engine_of(engine).save(needed(path, "path")); });
}

void* eaves_resource_get(const eaves_resource* resource) { return resource ? resource->address : nullptr; }
size_t eaves_resource_size(const eaves_resource* resource) { return resource ? resource->size : 0; }
void eaves_resource_destroy(eaves_resource* resource) { delete resource; }

eaves_status eaves_engine_serialize(const eaves_engine* engine, eaves_resource** bytes) {
  return create(bytes, [&] { return resource_of(engine_of(engine).serialize()); });
}

eaves_status eaves_engine_explain(const eaves_engine* engine, eaves_resource** json) {
  return create(json, [&] { return resource_of(to_json(engine_of(engine).explain())); });
}

eaves_status eaves_engine_allocate(const eaves_engine* engine, size_t bytes, eaves_resource** memory) {
  return create(
      memory, [&] { return resource_of(engine_of(engine).allocate(bytes), bytes, std::mem_fn(&DeviceBuffer::data)); });
}

eaves_status eaves_engine_allocate_pinned(const eaves_engine* engine, size_t bytes, eaves_resource** memory) {
  return create(memory, [&] {
    const std::shared_ptr<void> pinned = engine_of(engine).allocate_pinned(bytes);
    return eaves_resource{pinned.get(), bytes, pinned};
  });
}

eaves_status eaves_engine_create_stream(const eaves_engine* engine, eaves_resource** stream) {
  return create(stream,
                [&] { return resource_of(engine_of(engine).create_stream(), 0, std::mem_fn(&DeviceStream::handle)); });
}

eaves_status eaves_context_create(const eaves_engine* engine, eaves_context** context) {
  return create(context, [&] { return eaves_context{engine_of(engine), engine_of(engine).create_context()}; });
}

void eaves_context_destroy(eaves_context* context) { delete context; }

eaves_status eaves_context_use_arena(eaves_context* context, void* memory, size_t bytes) {
  return status_of([&] { context_of(context).use_arena(memory, bytes); });
}

eaves_status eaves_context_run(eaves_context* context, const eaves_tensor* inputs, size_t input_count,
                               const eaves_tensor** outputs) {
  return status_of([&] {
    needed(outputs, "outputs");
    const Engine& engine = needed(context, "context")->engine;
    NamedTensors results = context->context.run(borrow(views_of(inputs, input_count, "inputs"), engine.inputs()));
    std::vector<TensorView> views;
    for (const TensorInfo& output : engine.outputs()) {
      const auto result = results.find(output.name);
      if (result == results.end())
        throw Error(
            ErrorKind::Unsupported,
            "output '" + output.name + "' is a sequence or an empty optional, which only C++ and Python return");
      const Tensor& tensor = result->second;
      views.push_back({const_cast<std::byte*>(tensor.data()), tensor.dtype(), tensor.shape(), {}, true});
    }
    context->tensors = std::move(results);
    *outputs = context->keep(std::move(views));
  });
}

eaves_status eaves_context_output_shapes(eaves_context* context, const eaves_tensor* inputs, size_t input_count,
                                         const eaves_tensor** outputs) {
  return status_of([&] {
    needed(outputs, "outputs");
    std::vector<Dims> shapes;
    for (TensorView& view : views_of(inputs, input_count, "inputs")) shapes.push_back(std::move(view.shape));
    std::vector<TensorView> views;
    for (Dims& shape : context_of(context).output_shapes(shapes))
      views.push_back({.dtype = context->engine.outputs()[views.size()].dtype, .shape = std::move(shape)});
    *outputs = context->keep(std::move(views));
  });
}

eaves_status eaves_context_enqueue(eaves_context* context, const eaves_tensor* inputs, size_t input_count,
                                   const eaves_tensor* outputs, size_t output_count, void* stream) {
  return status_of([&] {
    context_of(context).enqueue(views_of(inputs, input_count, "inputs"), views_of(outputs, output_count, "outputs"),
                                stream);
  });
}

eaves_status eaves_context_enqueue_copy(eaves_context* context, void* to, const void* from, size_t bytes,
                                        void* stream) {
  return status_of([&] { context_of(context).enqueue_copy(to, from, bytes, stream); });
}

eaves_status eaves_context_wait(eaves_context* context, const eaves_tensor** outputs) {
  return status_of([&] {
    std::vector<TensorView> results = context_of(context).wait();
    if (outputs != nullptr) *outputs = context->keep(std::move(results));
  });
}
