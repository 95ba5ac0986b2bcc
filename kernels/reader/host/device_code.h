// Extracts the device code from a whole CUDA program.
//
// Host code may use any library, so it is never parsed. The preprocessor's tokens are split into
// declarations, and those that the kernels reach by name are kept. Clang then parses the result,
// and its errors reveal host code that was kept only because it shares a name with device code.
#pragma once

#include <optional>
#include <string>

#include "encke/v1/kernel.pb.h"
#include "kernels/reader/scan.h"

namespace encke::kernels::host {

struct DeviceCode {
  // Line numbers are the same as in the original program.
  v1::Program program;
  // The identifiers in `program`.
  ScanResult names;
  // The instances of kernel templates that the host code launches.
  NameSet launched;
  // Notes to append to any errors from Clang, on the unknown headers that were dropped.
  std::string notes;
  bool has_errors;
};

// Unset if the program has no host code, and no error in code that its kernel does not use.
// `names` are those of the program. `probe` is EntryProbe's
// text for its entry.
std::optional<DeviceCode> DeviceCodeOf(const v1::Program& program, const ScanResult& names,
                                       const std::string& probe);

}  // namespace encke::kernels::host
