// Removes the mirrors that a worker keeps for a cluster's store, if their buffers were deleted
// while the worker was away.
#pragma once

#include <string>
#include <vector>

#include "base/buffer_owners.h"
#include "storage/mirror_store.h"
#include "worker/control/broker_session.h"

namespace encke::worker {

// Used on the loop's thread.
class MirrorCollector {
 public:
  MirrorCollector(rpc::Loop& loop, BrokerSession& session, storage::DiskStore& mirrors,
                  const BufferOwners& owners);

 private:
  void Begin();
  void CheckNextBatch();

  BrokerSession& session_;
  storage::DiskStore& mirrors_;
  const BufferOwners& owners_;
  std::vector<std::string> unchecked_;
  std::vector<std::string> unreferenced_;
  storage::OrphanTracker orphans_;
  rpc::Timer timer_;
};

}  // namespace encke::worker
