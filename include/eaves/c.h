/* The C API, in libeaves_c. A program that is built against it runs with every later release.
 *
 * A struct that may grow starts with `struct_size`. Set that to its sizeof, and zero all else that you do not set: zero
 * is each field's default. A function that can fail returns a status, and then leaves its results untouched. What the
 * functions mean is as in eaves/eaves.h. */
#ifndef EAVES_C_H
#define EAVES_C_H

#include <stddef.h>
#include <stdint.h>

#define EAVES_C_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t eaves_status;
enum {
  EAVES_OK,
  EAVES_BAD_INPUT,   /* A file, model or tensor is not what it must be. */
  EAVES_UNSUPPORTED, /* Valid, but beyond what eaves does. */
  EAVES_USAGE,       /* The call or its options are wrong. */
  EAVES_RESOURCE,    /* The machine lacks something: a GPU, a compiler, memory, disk. */
  EAVES_CANCELLED,   /* The progress callback stopped the build. */
  EAVES_INTERNAL     /* A fault in eaves. */
};

/* The cause of this thread's last failure, and the way out. It lasts until the next. */
EAVES_C_API const char* eaves_last_error(void);
/* Such as "0.1.0". */
EAVES_C_API const char* eaves_version(void);

/* Later releases add to the end. The types after EAVES_BOOL take a byte for each element. */
typedef int32_t eaves_dtype;
enum {
  EAVES_FLOAT32,
  EAVES_FLOAT64,
  EAVES_FLOAT16,
  EAVES_BFLOAT16,
  EAVES_INT8,
  EAVES_INT16,
  EAVES_INT32,
  EAVES_INT64,
  EAVES_UINT8,
  EAVES_UINT16,
  EAVES_UINT32,
  EAVES_UINT64,
  EAVES_BOOL,
  EAVES_FLOAT8_E4M3FN,
  EAVES_FLOAT8_E4M3FNUZ,
  EAVES_FLOAT8_E5M2,
  EAVES_FLOAT8_E5M2FNUZ,
  EAVES_FLOAT8_E8M0,
  EAVES_FLOAT4_E2M1,
  EAVES_INT4,
  EAVES_UINT4,
  EAVES_INT2,
  EAVES_UINT2
};

/* Stands for a size that only the run will tell. */
#define EAVES_SIZE_FROM_DATA (-1)

typedef struct eaves_size_range {
  int64_t min, opt, max;
} eaves_size_range;

/* A row-major array. Whoever fills it in owns what it points to. */
typedef struct eaves_tensor {
  void* data;
  eaves_dtype dtype;
  int32_t rank;
  const int64_t* shape;
  const int64_t* byte_strides; /* Of an input with gaps, for eaves_context_enqueue(); otherwise null. */
  int32_t on_host;             /* Tells eaves_context_enqueue() to copy it to or from the engine's device. */
} eaves_tensor;

/* Building and loading. */

/* Either may be called from any thread, but from one at a time. Progress returns 0 to go on, and else cancels. */
enum { EAVES_LOG_DEBUG, EAVES_LOG_NOTICE, EAVES_LOG_WARNING };
typedef void (*eaves_log_callback)(void* user_data, int32_t level, const char* message);
typedef int32_t (*eaves_progress_callback)(void* user_data, const char* phase, int64_t done, int64_t total);

typedef struct eaves_load_options {
  size_t struct_size;
  const char* device; /* "auto", "cuda", "cuda:N", "cpu" or "reference". */
  const char* cache;  /* A folder, or "none". */
  int64_t threads;
  /* An engine builds for the requests that need it, so these three must last as long as it does. */
  eaves_log_callback log;
  eaves_progress_callback progress;
  void* user_data;
  const char* replan; /* "auto", "never" or "always". */
} eaves_load_options;

/* The sizes that an input, or a named dimension in every input, takes in one profile. */
typedef struct eaves_sizes {
  const char* name;
  int32_t profile; /* Counted from 0. */
  int32_t rank;    /* The input's, or EAVES_DIMENSION, which takes one range. */
  const eaves_size_range* ranges;
} eaves_sizes;
#define EAVES_DIMENSION (-1)

typedef struct eaves_pair {
  const char* name;
  const char* value;
} eaves_pair;

enum { EAVES_EFFORT_DEFAULT, EAVES_EFFORT_0, EAVES_EFFORT_1, EAVES_EFFORT_2, EAVES_EFFORT_3 };

typedef struct eaves_build_options {
  size_t struct_size;
  /* These six are as for loading. */
  const char* device;
  const char* cache;
  int64_t threads;
  eaves_log_callback log;
  eaves_progress_callback progress;
  void* user_data;

  const char* precision; /* Such as "fp16". */
  const eaves_sizes* sizes;
  size_t sizes_count;
  const char* const* outputs; /* Tensors to return instead of the model's outputs. */
  size_t outputs_count;
  const char* signature;
  const char* const* tags;
  size_t tags_count;
  const char* target;       /* A GPU to plan for instead of this machine's, such as "sm_90". */
  const char* tactics_from; /* The path of an engine whose choices to repeat. */
  int64_t workspace;        /* In bytes. Give 1 for none. */
  int32_t effort;           /* An EAVES_EFFORT. */
  int32_t own_kernels;      /* Leaves out cuDNN and cuBLASLt. */
  const eaves_pair* metadata;
  size_t metadata_count;

  const char* scales;                 /* The path of a calibration, for "int8" and "fp8". */
  const eaves_pair* layer_precisions; /* Patterns of nodes, each with a precision. */
  size_t layer_precisions_count;

  const eaves_pair* input_formats; /* Inputs that take video frames, each with a format such as "uint8:nhwc:bgr". */
  size_t input_formats_count;
  const char* resize; /* "stretch", "crop" or "letterbox". */
  const double* mean; /* These two have three numbers each. */
  const double* deviation;

  const eaves_pair* io_types; /* Inputs and outputs that callers store as another type, such as "float16". */
  size_t io_types_count;
  const char* const* channels_first; /* Inputs that callers give as NCHW, although the model takes NHWC. */
  size_t channels_first_count;
  int64_t lean; /* Saves only the plans, which no other release or machine can use. */
} eaves_build_options;

/* Threads may share an engine. What it returns lasts as long as it does, unless a function says otherwise. */
typedef struct eaves_engine eaves_engine;

/* The options may be null. Bytes are copied. */
EAVES_C_API eaves_status eaves_build(const char* path, const eaves_build_options* options, eaves_engine** engine);
EAVES_C_API eaves_status eaves_build_from_memory(const void* bytes, size_t size, const eaves_build_options* options,
                                                 eaves_engine** engine);
EAVES_C_API eaves_status eaves_load(const char* path, const eaves_load_options* options, eaves_engine** engine);
EAVES_C_API eaves_status eaves_load_from_memory(const void* bytes, size_t size, const eaves_load_options* options,
                                                eaves_engine** engine);
/* A new engine with the same kernels, and the weights of another export of the model. */
EAVES_C_API eaves_status eaves_refit(const eaves_engine* engine, const char* model_path, eaves_engine** refitted);
/* Its contexts may outlive it. All functions that destroy take null. */
EAVES_C_API void eaves_engine_destroy(eaves_engine* engine);

/* Engines. */

typedef struct eaves_tensor_info {
  size_t struct_size;
  const char* name;
  eaves_dtype dtype;
  int32_t rank; /* -1 where requests may differ even in that. */
  const eaves_size_range* shape;
  int64_t depends_on_data; /* Whether only a run tells this output's shape; `shape` then bounds it. */
} eaves_tensor_info;

EAVES_C_API size_t eaves_engine_input_count(const eaves_engine* engine);
EAVES_C_API size_t eaves_engine_output_count(const eaves_engine* engine);
EAVES_C_API eaves_status eaves_engine_input(const eaves_engine* engine, size_t index, eaves_tensor_info* info);
EAVES_C_API eaves_status eaves_engine_output(const eaves_engine* engine, size_t index, eaves_tensor_info* info);
/* Such as "cuda:0". */
EAVES_C_API const char* eaves_engine_device(const eaves_engine* engine);
/* Null if there is no such key. */
EAVES_C_API const char* eaves_engine_metadata(const eaves_engine* engine, const char* key);
/* The device memory that a context needs for its activations. */
EAVES_C_API eaves_status eaves_engine_arena_bytes(const eaves_engine* engine, size_t* bytes);
EAVES_C_API eaves_status eaves_engine_save(const eaves_engine* engine, const char* path);

/* Memory or a stream that the caller has asked for. It lasts until it is destroyed, even if the engine does not. */
typedef struct eaves_resource eaves_resource;

/* The address of the memory, or the cudaStream_t, which is null on a CPU. */
EAVES_C_API void* eaves_resource_get(const eaves_resource* resource);
/* In bytes. Text has a terminating zero besides. */
EAVES_C_API size_t eaves_resource_size(const eaves_resource* resource);
EAVES_C_API void eaves_resource_destroy(eaves_resource* resource);

EAVES_C_API eaves_status eaves_engine_serialize(const eaves_engine* engine, eaves_resource** bytes);
/* Times a request of generated inputs, and gives what `eaves explain --json` prints. */
EAVES_C_API eaves_status eaves_engine_explain(const eaves_engine* engine, eaves_resource** json);
EAVES_C_API eaves_status eaves_engine_allocate(const eaves_engine* engine, size_t bytes, eaves_resource** memory);
EAVES_C_API eaves_status eaves_engine_allocate_pinned(const eaves_engine* engine, size_t bytes,
                                                      eaves_resource** memory);
EAVES_C_API eaves_status eaves_engine_create_stream(const eaves_engine* engine, eaves_resource** stream);

/* Contexts. Tensors are given in the engine's order. Those that a context returns are its own, and last until the next
 * function that returns any. */

/* It serves one thread at a time, and its work must have ended before it is destroyed. */
typedef struct eaves_context eaves_context;

EAVES_C_API eaves_status eaves_context_create(const eaves_engine* engine, eaves_context** context);
EAVES_C_API void eaves_context_destroy(eaves_context* context);
/* Keeps the activations in the caller's device memory, aligned to 256 bytes. Null returns to its own. */
EAVES_C_API eaves_status eaves_context_use_arena(eaves_context* context, void* memory, size_t bytes);

/* Runs a request on dense arrays in host memory, transfers included, and waits for it. */
EAVES_C_API eaves_status eaves_context_run(eaves_context* context, const eaves_tensor* inputs, size_t input_count,
                                           const eaves_tensor** outputs);

/* The outputs' types and shapes for inputs of these shapes. No `data` is read or set. */
EAVES_C_API eaves_status eaves_context_output_shapes(eaves_context* context, const eaves_tensor* inputs,
                                                     size_t input_count, const eaves_tensor** outputs);
/* Starts a request on the caller's buffers, and does not wait. `stream` is a cudaStream_t. */
EAVES_C_API eaves_status eaves_context_enqueue(eaves_context* context, const eaves_tensor* inputs, size_t input_count,
                                               const eaves_tensor* outputs, size_t output_count, void* stream);
EAVES_C_API eaves_status eaves_context_enqueue_copy(eaves_context* context, void* to, const void* from, size_t bytes,
                                                    void* stream);
/* Waits for all that was enqueued. Unless `outputs` is null, it gets those of the last request, or null for none. */
EAVES_C_API eaves_status eaves_context_wait(eaves_context* context, const eaves_tensor** outputs);

#ifdef __cplusplus
}
#endif

#endif
