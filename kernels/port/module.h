// The device pass of `encke cc`. It parses a whole file with the host's real headers, and ports
// each kernel in it.
#pragma once

#include <optional>
#include <span>

#include "encke/v1/kernel.pb.h"

namespace encke::kernels {

// `command` is one for Clang's driver. `source` is the same file as workers will get it. Unset if
// there are errors, which go to standard error.
std::optional<v1::Module> CompileModule(const v1::KernelSource& source,
                                        std::span<const char* const> command);

}  // namespace encke::kernels
