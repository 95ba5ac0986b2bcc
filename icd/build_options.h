// Reads the options that a program gives to OpenCL's compiler and linker.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "client/kernel.h"

namespace encke::icd {

// Sets the defines, the folders of headers, the forced includes and the build options.
absl::StatusOr<client::KernelOptions> ParseCompilerOptions(const std::string& text);

// Returns whether they ask for a library. The others only permit optimisations.
absl::StatusOr<bool> ParseLinkerOptions(const std::string& text);

}  // namespace encke::icd
