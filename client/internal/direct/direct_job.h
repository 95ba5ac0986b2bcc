// A job as one launch command, which its client can send straight to a device.
#pragma once

#include <map>
#include <optional>

#include "client/internal/contexts/command_link.h"
#include "client/internal/prepared_request.h"
#include "client/job.h"

namespace encke::client {

class DirectJob {
 public:
  // Unset for a request that needs the broker: one that is stored, chained or wrong, for instance.
  static std::optional<DirectJob> Of(const PreparedRequest& request);

  // As from KindOf.
  uint64_t kind() const { return kind_; }
  // Large arrays travel in memory files, and so only to a worker on this host.
  bool has_large_arrays() const { return has_large_arrays_; }

  // Adds to `lent` the shared arrays that the device will write in place.
  absl::Status AddTo(CommandLink& link, const PreparedRequest& request, HostMemory& memory,
                     std::vector<HostBytesPtr>& lent);
  // `job` is the record of its success, without outputs.
  absl::StatusOr<Result> ResultOf(v1::Job job, CommandResult result,
                                  const PreparedRequest& request);

 private:
  absl::StatusOr<HostBytesPtr> FileFor(const v1::Binding& binding, const PreparedRequest& request,
                                       HostMemory& memory, std::vector<HostBytesPtr>& lent) const;

  v1::Command command_;
  uint64_t kind_ = 0;
  bool has_large_arrays_ = false;
  // By the name that each has in its binding.
  std::map<std::string, HostBytesPtr> files_;
};

}  // namespace encke::client
