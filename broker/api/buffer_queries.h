// Looks up, lists and drops pool buffers, and validates clients' requests to move them.
#pragma once

#include <string>

#include "broker/scheduler/core.h"
#include "encke/v1/broker.pb.h"
#include "rpc/identity.h"

namespace encke::broker {

using Outputs = google::protobuf::RepeatedPtrField<v1::Output>;

// Finds a buffer by its id, or as JOB:NAME if a job kept it under another id. FAILED_PRECONDITION
// if there is none, or it has been dropped.
absl::StatusOr<v1::Buffer> FindBuffer(Core& core, const std::string& user, const std::string& id);

// Gives each `pooled` array the id and the layout of its buffer. The result is for Request.taken.
absl::StatusOr<Outputs> ResolveInputs(Core& core, const std::string& user,
                                      v1::Submission& submission);

// Validates a move that a client asks for, and fills in the fields that the broker decides.
absl::StatusOr<v1::Move> CheckMove(Core& core, const std::string& user, const v1::Move& asked);

absl::StatusOr<v1::BufferList> ListBuffers(Core& core, const rpc::Identity& caller,
                                           const v1::ListBuffersRequest& request);
absl::StatusOr<v1::BufferList> DropBuffers(Core& core, const std::string& user,
                                           const v1::BufferNames& names);

}  // namespace encke::broker
