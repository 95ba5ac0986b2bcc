// Which of the headers that a CUDA program includes from outside belong to its device code.
#pragma once

#include "absl/strings/string_view.h"
#include "kernels/reader/scan.h"

namespace encke::kernels::host {

enum class HeaderKind {
  // Both the reader and NVRTC have it: math.h, cuda_fp16.h.
  kProvided,
  // Device code has what it declares anyway: cuda_runtime.h.
  kRedundant,
  // A part of the toolkit that device code may use: curand_kernel.h.
  kDeviceLibrary,
  // iostream, unistd.h, cublas_v2.h.
  kHostLibrary,
  kUnknown,
};

HeaderKind KindOfHeader(absl::string_view spelling);

// Whether code that mentions `words` uses the device library of which this header is a part.
bool UsesLibrary(absl::string_view spelling, const Words& words);

// Whether code that mentions `words` needs a using-directive for this namespace of the system's.
bool UsesNamespace(absl::string_view name, const Words& words);

// Whether one of the words belongs to a device library for which the reader has no declarations.
bool UsesAnyLibrary(const Words& words);

// Whether the words call for prelude/library.cuh. A name after std:: is the one word "std::NAME".
bool UsesStandardLibrary(const Words& words);

}  // namespace encke::kernels::host
