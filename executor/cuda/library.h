// Shared libraries that are loaded at run time.
#pragma once

#include <filesystem>

#include "absl/status/statusor.h"

namespace encke::cuda {

// Stays loaded until the process ends, since NVIDIA's libraries leave threads running.
class Library {
 public:
  // A plain name is searched for as the loader does. NOT_FOUND if there is no such file.
  static absl::StatusOr<Library> Open(const std::filesystem::path& name);

  template <typename Function>
  absl::Status Find(const char* symbol, Function*& function) const {
    const absl::StatusOr<void*> address = Address(symbol);
    if (address.ok()) function = reinterpret_cast<Function*>(*address);
    return address.status();
  }

  // The library's file, with symbolic links resolved.
  std::filesystem::path Path() const;

 private:
  explicit Library(void* handle) : handle_(handle) {}

  absl::StatusOr<void*> Address(const char* symbol) const;

  void* handle_;
};

}  // namespace encke::cuda
