// The methods of encke.v1.Broker that take a backup of the pool, and restore one.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "broker/scheduler/core.h"
#include "broker/store/blob_collector.h"
#include "encke/v1/cluster.pb.h"
#include "rpc/server.h"

namespace encke::broker {

class BackupService {
 public:
  struct Parts {
    Core& core;
    tuplespace::Journal& journal;
    const BlobStore& blobs;
    BlobCollector& blob_collector;
  };
  explicit BackupService(const Parts& parts) : parts_(parts) {}

  void AddMethods(rpc::Methods& methods);
  // Drops a restore whose client has gone silent. Returns when it must next run.
  absl::Time Turn(absl::Time now);

 private:
  struct PendingRestore {
    std::string name;
    std::vector<v1::Tuple> tuples;
    uint64_t bytes = 0;
    absl::Time expiry = absl::InfiniteFuture();
  };

  absl::StatusOr<v1::BackupContents> BeginBackup(const std::string& name);
  void EndBackup(const std::string& name);
  absl::StatusOr<v1::Tuples> ReadPage(const v1::BackupRequest& request) const;

  absl::Status ReceiveRestorePage(v1::RestoreRequest request);
  absl::Status CheckPoolIsEmpty() const;
  absl::Status CommitRestore(PendingRestore restore);

  Parts parts_;
  // Tuples never change, so a backup shares them with the space.
  std::map<std::string, std::vector<tuplespace::TupleRef>> backups_;
  PendingRestore restore_;
};

}  // namespace encke::broker
