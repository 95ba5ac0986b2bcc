// Checks a transfer with the broker's store once its grant has been verified: the token that the
// grant names must still be valid, and a client's put must fit its quota. Thread-safe.
#pragma once

#include <mutex>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "base/limits.h"
#include "storage/disk_store.h"

namespace encke::broker {

class StoreAuthorizer {
 public:
  StoreAuthorizer(const storage::DiskStore& disk, const Limits& limits)
      : disk_(disk), limits_(limits) {}

  // Only a leader knows the tokens. Other brokers refuse every grant that names one.
  void NoteToken(const std::string& id, absl::Time end);
  void ForgetTokens();

  absl::Status Check(const v1::DataFrame::Request& request) const;

 private:
  const storage::DiskStore& disk_;
  const Limits limits_;
  mutable std::mutex mutex_;
  absl::flat_hash_map<std::string, absl::Time> valid_until_;
};

}  // namespace encke::broker
