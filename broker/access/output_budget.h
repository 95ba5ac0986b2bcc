// Admission control for the broker's disk. It refuses a job whose outputs would not fit beside
// those that accepted jobs will produce, and refuses new jobs while the disk is full.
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
  // While the disk is short of room, asks Retention to delete results that have been fetched.
  void Turn(absl::Time now);

 private:
  absl::Status CheckDisk();
  // The disk space that the outputs of unfinished jobs will take, together with `more`.
  uint64_t DiskBytesFor(const OutputBytes& more);

  const tuplespace::Space& space_;
  UserQuotas& quotas_;
  Retention& retention_;
  const std::filesystem::path folder_;
  absl::Time next_poll_ = absl::InfinitePast();
  absl::Time disk_ok_until_ = absl::InfinitePast();
};

}  // namespace encke::broker
