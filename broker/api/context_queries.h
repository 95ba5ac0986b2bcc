// The calls about contexts that are answered at once.
#pragma once

#include <optional>
#include <string>

#include "broker/scheduler/core.h"
#include "encke/v1/broker.pb.h"
#include "rpc/identity.h"

namespace encke::broker {

absl::StatusOr<v1::ContextList> ListContexts(Core& core, const rpc::Identity& caller,
                                             const v1::ListContextsRequest& request);

// Both are unset if the user has no such context.
std::optional<v1::Explanation> ExplainContext(Core& core, const std::string& user,
                                              const std::string& id);
// Describes the context as a job, since that is how Cancel answers.
std::optional<v1::Job> CancelContext(Core& core, const std::string& user, const std::string& id,
                                     const char* why);

// Writes a result for each job.
absl::Status RecordDirectJobs(Core& core, const std::string& user, const v1::DirectJobs& jobs);
// The decision behind such a job: that of the job which the broker placed in its stead.
v1::Decision DecisionOfDirectJob(const tuplespace::Space& space, const std::string& user,
                                 const v1::Job& job);

}  // namespace encke::broker
