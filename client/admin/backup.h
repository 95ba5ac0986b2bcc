// Copies a pool's state to a backup file, and back into an empty pool.
#pragma once

#include "client/internal/store_access.h"

namespace encke::client {

absl::StatusOr<v1::BackupContents> BackUpPool(BrokerConnection& connection, StoreAccess& store,
                                              const std::filesystem::path& path);
absl::StatusOr<v1::BackupContents> RestorePool(BrokerConnection& connection, StoreAccess& store,
                                               const std::filesystem::path& path);

}  // namespace encke::client
