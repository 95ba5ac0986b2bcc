// Checks the sizes of a launch.
#pragma once

#include "absl/status/status.h"
#include "encke/v1/job.pb.h"

namespace encke::kernels {

// Sets the call's launch, and its workload's work_items and group_size.
absl::Status BindLaunch(const v1::Launch& given, const v1::Signature& signature, v1::Api api,
                        v1::Call& call);
// The same for a launch of an OpenCL program, which may always leave the local size out.
absl::Status BindProgramsLaunch(const v1::Launch& given, const v1::Signature& signature,
                                v1::Api api, v1::Call& call);

// Sets the rounds of an otherwise complete call, and its workload's number of launches.
absl::Status BindRounds(uint64_t rounds, v1::Call& call);

}  // namespace encke::kernels
