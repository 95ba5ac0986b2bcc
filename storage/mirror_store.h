// The copies that a node keeps of the buffers in a cluster's store.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "storage/disk_store.h"

namespace encke::storage {

// The name under which a vault serves its copy of a buffer.
std::string MirrorName(const std::string& buffer);

// Serves such names from disk, where a Release removes them, and passes all others on.
class MirrorStore final : public transport::Store {
 public:
  MirrorStore(DiskStore& copies, transport::Store& others) : copies_(copies), others_(others) {}

  absl::StatusOr<std::unique_ptr<transport::Incoming>> BeginPut(const std::string& buffer,
                                                                uint64_t size_bytes) override;
  absl::StatusOr<std::unique_ptr<transport::Outgoing>> BeginGet(const std::string& buffer) override;
  void Release(const std::string& buffer) override;

 private:
  DiskStore& copies_;
  transport::Store& others_;
};

// Finds the stored buffers that no tuple has named for long.
class Orphans {
 public:
  static constexpr absl::Duration kSweepEvery = absl::Minutes(1);

  // Of those that nothing names now, the ones that nothing did at any sweep in the last hour.
  std::vector<std::string> Sweep(const std::vector<std::string>& unnamed, absl::Time now);

 private:
  std::map<std::string, absl::Time> since_;
};

}  // namespace encke::storage
