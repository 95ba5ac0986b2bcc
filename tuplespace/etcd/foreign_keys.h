// Tells whether applications other than Encke use an etcd.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "tuplespace/etcd/client.h"

namespace encke::etcd {

// Whether Encke has etcd to itself.
struct Tenancy {
  bool exclusive() const { return foreign_key.empty() && !denied; }

  // A key that belongs to no pool, and exists at `revision`.
  std::string foreign_key;
  // Set if the broker may not read outside the pools' keys, and so cannot tell.
  bool denied = false;
  // If exclusive, no revision up to this one that etcd still holds has a foreign key.
  int64_t revision = 0;
};

// Another application's lock or queue may have no key for most of the time, while its watchers
// still need the history. So this examines every revision that etcd holds, once each. Findings are
// not stored: a new broker finds the same keys in the history, until etcd's operator compacts it.
class ForeignKeyScanner {
 public:
  explicit ForeignKeyScanner(Client& client) : client_(client) {}

  // UNAVAILABLE if the deadline passes first. The next call then resumes where this one stopped.
  absl::StatusOr<Tenancy> Scan(absl::Time deadline);

 private:
  absl::StatusOr<Tenancy> ScanIfPermitted(absl::Time deadline);
  absl::Status ScanHistory(absl::Time deadline);
  // Reads `count` revisions from `newest` down, or the current one if `newest` is 0, and notes any
  // foreign key in `found_`. Returns etcd's current revision.
  absl::StatusOr<int64_t> ReadRevisions(int64_t newest, int64_t count, absl::Time deadline);
  // Gives OUT_OF_RANGE once the revision of `found_` has been compacted.
  absl::Status ReadFoundAgain(absl::Time deadline);

  Client& client_;
  Tenancy found_;
  // The revisions up to `clean_to_` have no foreign key, nor those after `cursor_` up to `top_`.
  int64_t clean_to_ = 0;
  int64_t cursor_ = 0;
  int64_t top_ = 0;
};

}  // namespace encke::etcd
