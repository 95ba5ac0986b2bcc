// Tells whether applications other than Encke use an etcd.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "tuplespace/etcd/client.h"

namespace encke::etcd {

struct Tenancy {
  bool exclusive() const { return foreign_key.empty() && !denied; }

  // A key that belongs to no pool, and exists at `revision`.
  std::string foreign_key;
  // The broker may not read outside the pools' keys, so it cannot tell.
  bool denied = false;
  // If exclusive, no revision up to this one that etcd still holds has a foreign key.
  int64_t revision = 0;
};

// A lock or a queue may have no key for most of the time, and its watchers still need the history.
// So this looks at every revision that etcd holds, each of them once. The history is also the only
// record: a new broker finds there what an earlier one found, until etcd's operator compacts it.
class ForeignKeyScanner {
 public:
  explicit ForeignKeyScanner(Client& client) : client_(client) {}

  // UNAVAILABLE if the deadline passes first. The next call then goes on from where this stopped.
  absl::StatusOr<Tenancy> Scan(absl::Time deadline);

 private:
  absl::StatusOr<Tenancy> ScanIfPermitted(absl::Time deadline);
  absl::Status ScanHistory(absl::Time deadline);
  // Reads `count` revisions from `newest` down, or the present if that is 0, and notes any foreign
  // key in found_. Gives etcd's present revision.
  absl::StatusOr<int64_t> ReadRevisions(int64_t newest, int64_t count, absl::Time deadline);
  // OUT_OF_RANGE once the revision of found_ has been compacted.
  absl::Status ReadFoundAgain(absl::Time deadline);

  Client& client_;
  Tenancy found_;
  // The revisions up to `clean_to_` have no foreign key, nor those after `cursor_` up to `top_`.
  int64_t clean_to_ = 0;
  int64_t cursor_ = 0;
  int64_t top_ = 0;
};

}  // namespace encke::etcd
