// Runs encke-reader, the sandboxed program that finds what a kernel takes, writes and needs.
#pragma once

#include "absl/status/statusor.h"
#include "base/limits.h"
#include "encke/v1/kernel.pb.h"

namespace encke::kernels {

// Raise this when the reader's findings or ports change, so that stored kernels are read again.
inline constexpr uint32_t kReaderRevision = 6;

// Checks the source and runs encke-reader on it, which blocks for up to `read_time`. Safe from any
// thread. A missing header or kernel is part of the Reading, not an error.
absl::StatusOr<v1::Reading> Read(const v1::KernelSource& source, const Limits& limits = {});

// Why a kernel has no port, if Clang found errors in it.
std::string RefusalForErrors(const std::string& diagnostics);

}  // namespace encke::kernels
