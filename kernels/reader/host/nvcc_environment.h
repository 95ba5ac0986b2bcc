// What nvcc and a host's compiler give a program, and NVRTC does not.
#pragma once

#include "encke/v1/kernel.pb.h"
#include "kernels/reader/scan.h"

namespace encke::kernels::host {

// The name under which a program includes prelude/library.cuh.
inline constexpr char kLibraryFile[] = "encke-library.h";

// The program with the headers that nvcc includes unasked, an #include of kLibraryFile, and
// conditionals that go as they would for nvcc on Linux. `names` are those of the program. The
// headers' macros do not hide what it has `declared`.
v1::Program InHostSetting(v1::Program program, const Scan& names, const Words& declared);

// Whether those headers may have a macro of this name that nvcc's leave to the program.
bool MayBeProvidedLimit(absl::string_view name);

// Whether those headers define a type of this name.
bool IsProvidedType(absl::string_view name);

// Whether a missing header could change what the text means, by deciding a conditional that is
// neither empty, nor an include guard, nor about the compiler.
bool IsConfigurable(absl::string_view text);

}  // namespace encke::kernels::host
