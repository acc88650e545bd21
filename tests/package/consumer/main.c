/* Takes the model in argv[1], which doubles its input, through the C API, and prints an output. argv[2] triples it. */
#include <eaves/c.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #condition, eaves_last_error()), exit(1)))
#define OK(call) EXPECT((call) == EAVES_OK)
#define FAILS(call, status, words) EXPECT((call) == (status) && strstr(eaves_last_error(), words) != NULL)

static float x[] = {1, 2, 3, 4};
static const int64_t shape[] = {2, 2};
static const eaves_tensor input = {.data = x, .dtype = EAVES_FLOAT32, .rank = 2, .shape = shape};

static eaves_engine* build_and_reload(const char* path, const eaves_build_options* options) {
  eaves_engine *built = NULL, *loaded = NULL;
  eaves_resource* bytes = NULL;
  OK(eaves_build(path, options, &built));
  OK(eaves_engine_serialize(built, &bytes));
  eaves_engine_destroy(built);
  OK(eaves_load_from_memory(eaves_resource_get(bytes), eaves_resource_size(bytes), NULL, &loaded));
  eaves_resource_destroy(bytes);
  return loaded;
}

static eaves_engine* build(const char* path) {
  const eaves_size_range batch = {1, 2, 4};
  const eaves_sizes sizes = {.name = "N", .rank = EAVES_DIMENSION, .ranges = &batch};
  const eaves_pair note = {"owner", "tests"};
  const eaves_build_options options = {.struct_size = sizeof options,
                                       .precision = "fp32",
                                       .effort = EAVES_EFFORT_0,
                                       .sizes = &sizes,
                                       .sizes_count = 1,
                                       .metadata = &note,
                                       .metadata_count = 1};
  return build_and_reload(path, &options);
}

static void describe(const eaves_engine* engine) {
  eaves_tensor_info info = {.struct_size = sizeof info};
  EXPECT(eaves_engine_input_count(engine) == 1 && eaves_engine_output_count(engine) == 1);
  OK(eaves_engine_output(engine, 0, &info));
  EXPECT(strcmp(info.name, "y") == 0 && info.dtype == EAVES_FLOAT32 && info.rank == 2);
  EXPECT(info.shape[0].min == 1 && info.shape[0].opt == 2 && info.shape[0].max == 4 && info.shape[1].max == 2);
  EXPECT(strcmp(eaves_engine_metadata(engine, "owner"), "tests") == 0 && eaves_engine_metadata(engine, "") == NULL);
  FAILS(eaves_engine_input(engine, 1, &info), EAVES_USAGE, "there are only 1");

  eaves_tensor_info older = {.struct_size = offsetof(eaves_tensor_info, dtype), .rank = 77};
  OK(eaves_engine_input(engine, 0, &older));
  EXPECT(strcmp(older.name, "x") == 0 && older.rank == 77);
}

static float run(const eaves_engine* engine) {
  eaves_context* context = NULL;
  const eaves_tensor* outputs = NULL;
  OK(eaves_context_create(engine, &context));
  FAILS(eaves_context_run(context, &input, 0, &outputs), EAVES_USAGE, "must be 1");
  OK(eaves_context_run(context, &input, 1, &outputs));
  const float last = ((const float*)outputs[0].data)[3];
  eaves_context_destroy(context);
  return last;
}

static float enqueue(const eaves_engine* engine) {
  eaves_context* context = NULL;
  eaves_resource *in = NULL, *out = NULL, *pinned = NULL, *stream = NULL;
  const eaves_tensor* outputs = NULL;
  OK(eaves_context_create(engine, &context));
  OK(eaves_engine_allocate(engine, sizeof x, &in));
  OK(eaves_engine_allocate(engine, sizeof x, &out));
  OK(eaves_engine_allocate_pinned(engine, sizeof x, &pinned));
  OK(eaves_engine_create_stream(engine, &stream));
  OK(eaves_context_output_shapes(context, &input, 1, &outputs));
  eaves_tensor from = input, to = outputs[0];
  from.data = eaves_resource_get(in);
  to.data = eaves_resource_get(out);
  float* const y = eaves_resource_get(pinned);
  y[3] = -1;
  OK(eaves_context_enqueue_copy(context, from.data, x, sizeof x, eaves_resource_get(stream)));
  OK(eaves_context_enqueue(context, &from, 1, &to, 1, eaves_resource_get(stream)));
  OK(eaves_context_enqueue_copy(context, y, to.data, sizeof x, eaves_resource_get(stream)));
  OK(eaves_context_wait(context, &outputs));
  EXPECT(outputs[0].data == to.data && outputs[0].shape[0] == 2);
  const float last = y[3];
  eaves_context_destroy(context);
  eaves_resource_destroy(in), eaves_resource_destroy(out), eaves_resource_destroy(pinned),
      eaves_resource_destroy(stream);
  return last;
}

static void build_lean_for_halves(const char* path) {
  const eaves_pair half = {"y", "float16"};
  const eaves_build_options options = {
      .struct_size = sizeof options, .io_types = &half, .io_types_count = 1, .lean = 1};
  eaves_engine *loaded = build_and_reload(path, &options), *refitted = NULL;
  eaves_tensor_info info = {.struct_size = sizeof info};
  OK(eaves_engine_output(loaded, 0, &info));
  EXPECT(info.dtype == EAVES_FLOAT16);
  FAILS(eaves_refit(loaded, path, &refitted), EAVES_BAD_INPUT, "lean");
  eaves_engine_destroy(loaded);
}

static int32_t cancel(void* calls, const char* phase, int64_t done, int64_t total) {
  (void)phase, (void)done, (void)total;
  return ++*(int*)calls;
}

/* Programs that were built against an earlier header, and a later one. */
static void use_other_releases(const char* path) {
  eaves_engine* engine = NULL;
  eaves_build_options older = {.struct_size = offsetof(eaves_build_options, precision), .precision = "not read"};
  OK(eaves_build(path, &older, &engine));
  eaves_engine_destroy(engine);

  struct {
    eaves_build_options known;
    int64_t added;
  } newer = {{.struct_size = sizeof newer}, 0};
  OK(eaves_build(path, &newer.known, &engine));
  eaves_engine_destroy(engine);
  newer.added = 1;
  FAILS(eaves_build(path, &newer.known, &engine), EAVES_UNSUPPORTED, "later release");
}

static void make_mistakes(const char* path) {
  eaves_engine* engine = NULL;
  int calls = 0;
  eaves_build_options options = {.cache = "none", .progress = cancel, .user_data = &calls};
  FAILS(eaves_build(path, &options, &engine), EAVES_USAGE, "struct_size");
  options.struct_size = sizeof options;
  EXPECT(eaves_build(path, &options, &engine) == EAVES_CANCELLED && calls > 0);
  FAILS(eaves_build(NULL, NULL, &engine), EAVES_USAGE, "'path' is null");
  FAILS(eaves_load("absent.engine", NULL, &engine), EAVES_BAD_INPUT, "absent.engine");
  FAILS(eaves_build_from_memory("ftrt....", 8, NULL, &engine), EAVES_BAD_INPUT, "TensorRT plan");
  EXPECT(engine == NULL);
}

int main(int argc, char** argv) {
  EXPECT(argc == 3);
  eaves_engine *engine = build(argv[1]), *refitted = NULL;
  describe(engine);
  OK(eaves_refit(engine, argv[2], &refitted));
  EXPECT(run(refitted) == 12 && enqueue(engine) == 8);
  build_lean_for_halves(argv[1]);
  use_other_releases(argv[1]);
  make_mistakes(argv[1]);
  printf("%g\n", run(engine));
  eaves_engine_destroy(engine);
  eaves_engine_destroy(refitted);
  return 0;
}
