#pragma once

#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"
#include "tuplespace/store.h"

namespace encke::tuplespace {

// Makes the file if there is none. A file that is damaged, another program's or of a newer version
// is refused and left as it is. The store may be used by one thread at a time.
absl::StatusOr<std::unique_ptr<Store>> OpenSqliteStore(const std::filesystem::path& file);

}  // namespace encke::tuplespace
