// Emulates the macros and headers that nvcc and a host compiler give a program, but NVRTC does not.
#pragma once

#include "encke/v1/kernel.pb.h"
#include "kernels/reader/scan.h"

namespace encke::kernels::host {

// The name under which a program includes prelude/library.cuh.
inline constexpr char kLibraryFile[] = "encke-library.h";

// Adds the headers that nvcc includes implicitly and an #include of kLibraryFile, and makes
// conditionals evaluate as they would for nvcc on Linux. `names` are those of the program. Macros
// with the names in `declared` are undefined, so that the program can declare those names itself.
v1::Program WithNvccEnvironment(v1::Program program, const ScanResult& names,
                                const NameSet& declared);

// Whether the added headers may define a limit macro of this name that nvcc's headers do not.
bool MayBeProvidedLimit(absl::string_view name);

// Whether the added headers define a type of this name.
bool IsProvidedType(absl::string_view name);

// Whether a missing header could change what the text means, by deciding a conditional that is
// neither empty, nor an include guard, nor about the compiler.
bool IsConfigurable(absl::string_view text);

// Defines those of nvcc's and the host compiler's macros that the program tests.
std::string HostMacroDefinitions(const ScanResult& names);

}  // namespace encke::kernels::host
