// The tester's two modes. Each tells whether all went as expected.
#pragma once

#include "fabric/core/options.h"

namespace encke::fabric {

absl::StatusOr<bool> RunScripts(const Options& options);
absl::StatusOr<bool> RunShell(const Options& options);

}  // namespace encke::fabric
