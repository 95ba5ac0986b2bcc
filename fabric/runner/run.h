// The tester's two modes: running scripts, and the prompt. Each returns whether all passed.
#pragma once

#include "fabric/core/options.h"

namespace encke::fabric {

absl::StatusOr<bool> RunScripts(const Options& options);
absl::StatusOr<bool> RunShell(const Options& options);

}  // namespace encke::fabric
