#pragma once

#include "absl/status/statusor.h"
#include "cli/commands/commands.h"
#include "cli/flags.h"

namespace encke::cli {

// Fills in `flags`, and gives the command to call with them. It prints any help itself.
absl::StatusOr<Action> ParseCommandLine(int argc, const char* const* argv, Flags& flags);

}  // namespace encke::cli
