// Refuses a job whose outputs the broker would have no room to keep, beside those of the jobs that
// it has taken already, and every job while the disk is full.
#pragma once

#include <filesystem>

#include "broker/access/user_quotas.h"
#include "broker/jobs/retention.h"

namespace encke::broker {

class OutputBudget {
 public:
  // With no `folder`, only the space's capacity counts.
  OutputBudget(const tuplespace::Space& space, UserQuotas& quotas, Retention& retention,
               std::filesystem::path folder)
      : space_(space), quotas_(quotas), retention_(retention), folder_(std::move(folder)) {}

  // RESOURCE_EXHAUSTED, with the remedy.
  absl::Status CheckRoom(const v1::Request& request);
  // While the disk is short of room, has the results that were fetched already make way.
  void Turn(absl::Time now);

 private:
  absl::Status CheckDisk();
  // What the outputs that are due would take of the disk, with these.
  uint64_t DiskBytesFor(const OutputBytes& more);

  const tuplespace::Space& space_;
  UserQuotas& quotas_;
  Retention& retention_;
  const std::filesystem::path folder_;
  absl::Time next_poll_ = absl::InfinitePast();
  absl::Time disk_ok_until_ = absl::InfinitePast();
};

}  // namespace encke::broker
