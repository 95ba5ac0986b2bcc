// The binaries that programs get from the driver and give to it. The driver's own hold sources, so
// that a program which caches them can still move to any device.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "icd/executable.h"

namespace encke::icd {

std::string EncodeBinary(uint32_t type, const std::vector<Unit>& units);

// The cl_program_binary_type. Unset unless it is the driver's own binary or one for an FPGA.
std::optional<uint32_t> TypeOfBinary(const std::string& binary);
// For a binary that has a type.
absl::StatusOr<std::vector<Unit>> LoadBinary(const std::string& binary);

}  // namespace encke::icd
