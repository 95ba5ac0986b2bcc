// Takes the device code out of a whole CUDA program.
//
// Host code may use any library, so it is never parsed. The preprocessor's tokens are split into
// declarations, and names lead from the kernels to those that stay. Clang then checks the result,
// which finds host code that stayed only because it shares a name with something of the device's.
#pragma once

#include <optional>
#include <string>

#include "encke/v1/kernel.pb.h"
#include "kernels/reader/scan.h"

namespace encke::kernels::host {

struct DeviceCode {
  // Every line has the number that it had.
  v1::Program program;
  // Those in its text.
  Scan names;
  // The instances of kernel templates that the host code launches.
  Words launched;
  // To follow Clang's errors, if there are any: the unknown headers that were taken for the host's.
  std::string notes;
};

// Unset if the program has no host code. `names` are those of the program. `probe` is EntryProbe's
// text for its entry.
std::optional<DeviceCode> DeviceCodeOf(const v1::Program& program, const Scan& names,
                                       const std::string& probe);

}  // namespace encke::kernels::host
