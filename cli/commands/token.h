// `encke token` creates, lists and revokes tokens. `encke init` reports its token in the same way.
#pragma once

#include "cli/output/console.h"
#include "encke/v1/access.pb.h"

namespace encke::cli {

// The token alone goes to standard output, so that a script can take it.
ExitStatus ReportNewToken(const v1::Token& token, bool json);

}  // namespace encke::cli
