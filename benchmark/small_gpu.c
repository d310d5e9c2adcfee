// Preloaded, this makes the CUDA runtime count only the current context's multiprocessors.
// TensorRT 8.6 refuses to build in a green context, where that count and its own disagree.
// Its runtime is linked statically, and finds the driver through dlsym and cuGetProcAddress.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

enum { MULTIPROCESSOR_COUNT = 16, RESOURCE_TYPE_SM = 1, SM_COUNT_WORD = 24 };  // from cuda.h
typedef int (*Find)(const char*, void**, int, unsigned long long, void*);

static void* (*real_dlsym)(void*, const char*);
static void* driver;
static Find real_find_v1, real_find_v2;
static int (*real_attribute)(int*, int, int);
static void replace(const char* name, void** function, int version);

static int attribute(int* value, int kind, int device) {
  int error = real_attribute(value, kind, device);
  if (error || kind != MULTIPROCESSOR_COUNT) return error;
  int (*get_context)(void**) = real_dlsym(driver, "cuCtxGetCurrent");
  int (*get_resource)(void*, void*, int) = real_dlsym(driver, "cuCtxGetDevResource");
  void* context = 0;
  unsigned resource[128] = {0};
  if (!get_context(&context) && context && !get_resource(context, resource, RESOURCE_TYPE_SM))
    *value = resource[SM_COUNT_WORD];
  return 0;
}

static int find_v1(const char* name, void** found, int version, unsigned long long flags, void* status) {
  int error = real_find_v1(name, found, version, flags, status);
  if (!error) replace(name, found, version);
  return error;
}

static int find_v2(const char* name, void** found, int version, unsigned long long flags, void* status) {
  int error = real_find_v2(name, found, version, flags, status);
  if (!error) replace(name, found, version);
  return error;
}

static void replace(const char* name, void** function, int version) {
  if (!*function) return;
  int is_find = !strcmp(name, "cuGetProcAddress");
  if (!strcmp(name, "cuDeviceGetAttribute")) {
    real_attribute = *function;
    *function = attribute;
  } else if (!strcmp(name, "cuGetProcAddress_v2") || (is_find && version >= 12000)) {
    real_find_v2 = *function;
    *function = find_v2;
  } else if (is_find) {
    real_find_v1 = *function;
    *function = find_v1;
  }
}

void* dlsym(void* library, const char* name) {
  if (!real_dlsym) real_dlsym = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");  // x86-64
  if (!strstr(name, "cuGetProcAddress") && strcmp(name, "cuDeviceGetAttribute"))
    return real_dlsym(library, name);
  void* function = real_dlsym(library, name);
  if (function) driver = library;
  replace(name, &function, 0);
  return function;
}
