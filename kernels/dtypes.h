// Checks the NumPy type of an argument against the type of its parameter.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "encke/v1/kernel.pb.h"

namespace encke::kernels {

// Returns the size of one item, or an error if the kernel would misread any number in it. An empty
// dtype means raw bytes, which fit any parameter and have the item size 0.
absl::StatusOr<uint64_t> CheckDtype(const v1::Parameter& parameter, const std::string& dtype);

// Whether the dtype is unstructured and numeric, and not one that a struct takes as raw bytes.
bool HoldsPlainNumbers(const std::string& dtype);

}  // namespace encke::kernels
