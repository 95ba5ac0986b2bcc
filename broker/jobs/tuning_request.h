// Binds a job that is tuned to its first configuration, and later to any other.
#pragma once

#include "absl/status/statusor.h"
#include "encke/v1/job.pb.h"
#include "tuning/space.h"

namespace encke::broker {

// Like kernels::Bind, and sets the request's call and `tuning`. Its kernel and user must be set.
absl::Status BindFirstConfiguration(const v1::Reading& reading, v1::Submission submission,
                                    v1::Request& request);

// `reading` is that of `kernel`, the source with this configuration's macros. An error says why the
// configuration cannot stand in for the first.
absl::StatusOr<v1::Configuration> BindConfiguration(const v1::Request& request,
                                                    const v1::Reading& first,
                                                    const tuning::Space& space, uint32_t index,
                                                    const std::string& kernel,
                                                    const v1::Reading& reading);

// As in v1::Trial.
std::vector<uint32_t> FloatWidths(const v1::Signature& signature, const v1::Call& call);

}  // namespace encke::broker
