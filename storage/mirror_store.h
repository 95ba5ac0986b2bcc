// The mirror copies that a node keeps of the buffers in a cluster's store, and their cleanup.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "storage/disk_store.h"

namespace encke::storage {

// The name under which a mirror store serves its copy of a buffer.
std::string MirrorName(const std::string& buffer);

// Serves each MirrorName from `copies`, where Release deletes it, and forwards other names.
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

// Finds the stored buffers that no tuple has referred to for a long time, and that can be deleted.
class OrphanTracker {
 public:
  static constexpr absl::Duration kSweepEvery = absl::Minutes(1);

  // Takes the buffers that are unreferenced now. Returns those that have been so for an hour.
  std::vector<std::string> Sweep(const std::vector<std::string>& unreferenced, absl::Time now);

 private:
  std::map<std::string, absl::Time> first_seen_;
};

}  // namespace encke::storage
