// Lists jobs a page at a time, with filters.
#pragma once

#include "absl/status/statusor.h"
#include "broker/scheduler/core.h"
#include "encke/v1/broker.pb.h"
#include "rpc/identity.h"

namespace encke::broker {

absl::StatusOr<v1::JobList> ListJobs(Core& core, const rpc::Identity& caller,
                                     const v1::ListJobsRequest& request);

}  // namespace encke::broker
