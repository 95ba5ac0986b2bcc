#include "executor/cuda/library.h"

#include <dlfcn.h>
#include <link.h>

#include "absl/strings/str_cat.h"

namespace encke::cuda {

absl::StatusOr<Library> Library::Open(const std::filesystem::path& name) {
  if (void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) return Library(handle);
  const std::string error = dlerror();
  // A missing dependency is reported under its own name.
  const bool absent = error.starts_with(name.string() + ": cannot open shared object file");
  return absent ? absl::NotFoundError(error) : absl::FailedPreconditionError(error);
}

std::filesystem::path Library::Path() const {
  link_map* map = nullptr;
  if (dlinfo(handle_, RTLD_DI_LINKMAP, &map) != 0) return {};
  std::error_code ignored;
  return std::filesystem::canonical(map->l_name, ignored);
}

absl::StatusOr<void*> Library::Address(const char* symbol) const {
  if (void* address = dlsym(handle_, symbol)) return address;
  return absl::FailedPreconditionError(absl::StrCat(Path().string(), " has no ", symbol));
}

}  // namespace encke::cuda
