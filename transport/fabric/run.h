// The tester's two modes. Each tells whether all went as expected.
#pragma once

#include "transport/fabric/options.h"

namespace encke::fabric {

absl::StatusOr<bool> RunScripts(const Options& options);
absl::StatusOr<bool> RunShell(const Options& options);

inline constexpr char kNeedsPeer[] =
    "needs a peer: give --listen on one host and --connect on the other";

}  // namespace encke::fabric
