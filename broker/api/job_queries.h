// Looks up, lists, cancels and forgets jobs, and lists and drains devices.
#pragma once

#include <string>

#include "broker/scheduler/core.h"
#include "encke/v1/broker.pb.h"
#include "rpc/identity.h"

namespace encke::broker {

// The job's `request` or `result` tuple. NOT_FOUND if it has neither.
absl::StatusOr<tuplespace::TuplePtr> FindJob(Core& core, const std::string& user,
                                             const std::string& id);

absl::StatusOr<v1::Job> GetJob(Core& core, const std::string& user, const v1::JobName& name);
absl::StatusOr<v1::Job> CancelJob(Core& core, const std::string& user, const v1::JobName& name,
                                  const char* why);
absl::StatusOr<v1::Explanation> ExplainJob(Core& core, const std::string& user,
                                           const v1::JobName& name);
absl::StatusOr<v1::JobList> ListJobs(Core& core, const rpc::Identity& caller,
                                     const v1::ListJobsRequest& request);

absl::Status MarkFetched(Core& core, const std::string& user, const v1::Receipts& receipts);
absl::StatusOr<v1::JobNames> ForgetJobs(Core& core, const std::string& user,
                                        const v1::JobNames& names);

v1::DeviceList ListDevices(Core& core);
absl::StatusOr<v1::DeviceList> SelectDevices(Core& core, const v1::ListDevicesRequest& request);
bool HasWorkerWithoutDevice(Core& core);
absl::StatusOr<v1::DeviceList> DrainDevices(Core& core, const v1::DrainRequest& request);

}  // namespace encke::broker
