// Classifies the external headers of a CUDA program, to find those that its device code needs.
#pragma once

#include "absl/strings/string_view.h"
#include "kernels/reader/scan.h"

namespace encke::kernels::host {

enum class HeaderKind {
  // Both the reader and NVRTC have it: math.h, cuda_fp16.h.
  kProvided,
  // Its declarations are built in for device code: cuda_runtime.h.
  kRedundant,
  // A part of the toolkit that device code may use: curand_kernel.h.
  kDeviceLibrary,
  // iostream, unistd.h, cublas_v2.h.
  kHostLibrary,
  kUnknown,
};

HeaderKind KindOfHeader(absl::string_view spelling);

// Whether code that mentions `words` uses the device library of which this header is a part.
bool UsesLibrary(absl::string_view spelling, const NameSet& words);

// Whether code that mentions `words` needs a using-directive for this system namespace.
bool UsesNamespace(absl::string_view name, const NameSet& words);

// Whether one of the words belongs to a device library for which the reader has no declarations.
bool UsesAnyLibrary(const NameSet& words);

// Whether the words require prelude/library.cuh. A name after std:: is the one word "std::NAME".
bool UsesStandardLibrary(const NameSet& words);

}  // namespace encke::kernels::host
