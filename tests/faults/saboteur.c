// Preloaded into the command, this makes the machine fail in the way that $FAULT names.
//
//   disk-full, kill, interrupt   happen once $FAULT_AFTER bytes have gone into files
//   no-nvrtc, old-nvrtc          hide the compiler, or put one of CUDA 10.2 in its place
//   no-driver, old-driver, unready-driver, driver-refuses-kernels, gpu-full
//                                hide the driver, or put one in its place that has an H100 and does nothing
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_fault(const char* name) { return strcmp(getenv("FAULT"), name) == 0; }

ssize_t write(int file, const void* bytes, size_t count) {
  static atomic_size_t written;
  const char* after = getenv("FAULT_AFTER");
  if (file <= STDERR_FILENO || after == NULL || (written += count) <= strtoul(after, NULL, 10))
    return syscall(SYS_write, file, bytes, count);
  if (is_fault("kill")) raise(SIGKILL);
  if (is_fault("interrupt")) raise(SIGINT);
  errno = ENOSPC;
  return -1;
}

static int succeed(void) { return 0; }
static int give_one(int* answer) { return *answer = 1, 0; }
static int give_ten_two(int* major, int* minor) { return *major = 10, *minor = 2, 0; }
static int give_release(int* release) { return *release = 99000, 0; }
static int give_memory(size_t* free, size_t* total) { return *free = 0, *total = (size_t)80 << 30, 0; }
static int give_block(void** block, size_t bytes) { return *block = calloc(bytes, 1), 0; }

// The codes are those of cuda.h.
static int lack_memory(void) { return 2; }
static int refuse_image(void) { return 200; }
static int mismatch_module(void) { return 803; }

static int give_attribute(int* value, int which) {
  enum { kSharedBytes = 8, kClock = 13, kProcessors = 16, kCacheBytes = 38, kMajor = 75 };
  static const int kValues[128] = {
      [kSharedBytes] = 227 << 10, [kClock] = 1980000, [kProcessors] = 132, [kCacheBytes] = 50 << 20, [kMajor] = 9};
  return *value = kValues[which], 0;
}

static void* nvrtc_function(const char* name) {
  if (strstr(name, "SupportedArchs") != NULL) return NULL;
  return strcmp(name, "nvrtcVersion") == 0 ? (void*)give_ten_two : (void*)succeed;
}

static void* driver_function(const char* name) {
  if (is_fault("old-driver") && strstr(name, "Graph") != NULL) return NULL;
  if (is_fault("unready-driver") && strcmp(name, "cuInit") == 0) return mismatch_module;
  if (is_fault("driver-refuses-kernels") && strcmp(name, "cuModuleLoadData") == 0) return refuse_image;
  if (strcmp(name, "cuMemAlloc_v2") == 0) return is_fault("gpu-full") ? (void*)lack_memory : (void*)give_block;
  if (strcmp(name, "cuMemHostAlloc") == 0) return give_block;
  if (strcmp(name, "cuMemGetInfo_v2") == 0) return give_memory;
  if (strcmp(name, "cuDeviceGetCount") == 0) return give_one;
  if (strcmp(name, "cuDeviceGetAttribute") == 0) return give_attribute;
  return strcmp(name, "cuDriverGetVersion") == 0 ? (void*)give_release : (void*)succeed;
}

static char driver, nvrtc;  // Their addresses are the handles.

static void* find_next(const char* name) {
  void* function = dlvsym(RTLD_NEXT, name, "GLIBC_2.34");
  if (function == NULL) function = dlvsym(RTLD_NEXT, name, "GLIBC_2.17");
  return function != NULL ? function : dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5");
}

void* dlopen(const char* path, int flags) {
  if (path != NULL && strstr(path, "libnvrtc.so") != NULL && strstr(getenv("FAULT"), "nvrtc") != NULL)
    return is_fault("no-nvrtc") ? NULL : &nvrtc;
  const int concerns_driver = is_fault("gpu-full") || strstr(getenv("FAULT"), "driver") != NULL;
  if (path != NULL && strstr(path, "libcuda.so") != NULL && concerns_driver) {
    static atomic_int opened;  // NVRTC looks for the driver too, after eaves, and must not find this one.
    return is_fault("no-driver") || opened++ > 0 ? NULL : &driver;
  }
  return ((void* (*)(const char*, int))find_next("dlopen"))(path, flags);
}

void* dlsym(void* library, const char* name) {
  if (library == &driver) return driver_function(name);
  if (library == &nvrtc) return nvrtc_function(name);
  return ((void* (*)(void*, const char*))find_next("dlsym"))(library, name);
}
