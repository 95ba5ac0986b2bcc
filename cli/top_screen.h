// One screen of `encke top`.
#pragma once

#include <cstddef>
#include <string>

#include "encke/v1/overview.pb.h"

namespace encke::cli {

struct ScreenSize {
  size_t lines = SIZE_MAX;
  size_t columns = SIZE_MAX;
};

// Rates are since `before`, and are left out if that is of another term.
std::string TopScreen(const v1::PoolOverview& now, const v1::PoolOverview& before, ScreenSize size);

}  // namespace encke::cli
