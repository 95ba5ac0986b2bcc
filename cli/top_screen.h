// One screen of `encke top`.
#pragma once

#include <cstddef>
#include <string>

#include "encke/v1/overview.pb.h"

namespace encke::cli {

// Rates are since `before`, and are left out if that is of another term. Its tables are cut so that
// it has about `most_lines`.
std::string TopScreen(const v1::PoolOverview& now, const v1::PoolOverview& before,
                      size_t most_lines);

}  // namespace encke::cli
