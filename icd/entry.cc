// The library that an ICD loader opens. It needs only the C library, and passes everything on to
// the driver's core, which needs gRPC and protobuf. A program may have other versions of those,
// whose functions would take the place of ours. The core is then loaded so that it prefers its own.
// That is not done otherwise, since sanitizers refuse it.
#include <CL/cl_icd.h>
#include <dlfcn.h>
#include <pthread.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstring>

namespace {

using Lookup = void*(const char* name);

Lookup* core_lookup = nullptr;

bool ProgramHasOurDependencies() {
  return dlsym(RTLD_DEFAULT, "grpc_init") != nullptr ||
         dlsym(RTLD_DEFAULT, "_ZN6google8protobuf23ShutdownProtobufLibraryEv") != nullptr;
}

void LoadCore() {
  Dl_info self{};
  if (dladdr(static_cast<void*>(&core_lookup), &self) == 0) return;
  std::array<char, PATH_MAX> own_path{};
  const char* slash = realpath(self.dli_fname, own_path.data()) != nullptr
                          ? strrchr(own_path.data(), '/')
                          : nullptr;
  if (slash == nullptr) return;
  std::array<char, PATH_MAX + 32> path{};
  std::snprintf(path.data(), path.size(), "%.*s/libencke-opencl-core.so",
                static_cast<int>(slash - own_path.data()), own_path.data());
  void* core = dlopen(path.data(),
                      RTLD_NOW | RTLD_LOCAL | (ProgramHasOurDependencies() ? RTLD_DEEPBIND : 0));
  if (core == nullptr) {
    std::fprintf(stderr, "encke: cannot load its OpenCL driver: %s\n", dlerror());
    return;
  }
  core_lookup = reinterpret_cast<Lookup*>(dlsym(core, "clGetExtensionFunctionAddress"));
}

void* FindInCore(const char* name) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, LoadCore);
  return core_lookup != nullptr ? core_lookup(name) : nullptr;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the loader looks for these names.
void* clGetExtensionFunctionAddress(const char* func_name) { return FindInCore(func_name); }

cl_int clIcdGetPlatformIDsKHR(cl_uint num_entries, cl_platform_id* platforms,
                              cl_uint* num_platforms) {
  const auto call = reinterpret_cast<decltype(&clGetPlatformIDs)>(FindInCore(__func__));
  return call != nullptr ? call(num_entries, platforms, num_platforms) : CL_PLATFORM_NOT_FOUND_KHR;
}

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info param_name,
                         size_t param_value_size, void* param_value, size_t* param_value_size_ret) {
  const auto call = reinterpret_cast<decltype(&clGetPlatformInfo)>(FindInCore(__func__));
  if (call == nullptr) return CL_INVALID_PLATFORM;
  return call(platform, param_name, param_value_size, param_value, param_value_size_ret);
}
// NOLINTEND(readability-identifier-naming)
