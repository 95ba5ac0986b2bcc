#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace encke::worker {

// What tells this worker, across restarts, from another of the same name. Made on first use.
absl::StatusOr<std::string> LoadIdentity(const std::filesystem::path& state);

}  // namespace encke::worker
