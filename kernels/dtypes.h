// Checks the NumPy type of an argument against the type of its parameter.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "encke/v1/kernel.pb.h"

namespace encke::kernels {

// Refuses a type unless the kernel would read each of its numbers as what it is. Gives the size of
// one item. Data without a type is raw bytes, which fit anything: the size is then 0.
absl::StatusOr<uint64_t> CheckDtype(const v1::Parameter& parameter, const std::string& dtype);

// It is a plain type of numbers, and not one that a struct takes as raw bytes.
bool HoldsPlainNumbers(const std::string& dtype);

}  // namespace encke::kernels
