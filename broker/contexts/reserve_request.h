// Checks a client's ReserveRequest, and applies it to the context's record.
#pragma once

#include <optional>
#include <string>

#include "broker/jobs/submission.h"
#include "encke/v1/context.pb.h"

namespace encke::broker {

// NOT_FOUND if a kernel is unknown.
absl::Status CheckReserveRequest(const v1::ReserveRequest& request, const Readings& readings);

// Whether the request changes a context of the same holder. Nothing changes a cancelled one.
bool IsNewer(const v1::ReserveRequest& request, const v1::Context& context);

// Makes the context, or opens it again, if need be.
v1::Context WithRequest(std::optional<v1::Context> context, const std::string& user,
                        v1::ReserveRequest request, const Readings& readings, absl::Time now);

// A client's account of a failure, cut to a size that may be stored.
v1::Failure Shortened(const v1::Failure& failure);

}  // namespace encke::broker
