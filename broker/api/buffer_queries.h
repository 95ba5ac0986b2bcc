// What the broker can tell of the pool's buffers, and what clients may ask of them.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "broker/scheduler/core.h"
#include "encke/v1/broker.pb.h"

namespace encke::broker {

using Outputs = google::protobuf::RepeatedPtrField<v1::Output>;

// A buffer that is held, by its id or by the JOB:NAME of a job that kept it under another.
// Otherwise FAILED_PRECONDITION.
absl::StatusOr<v1::Buffer> FindBuffer(Core& core, const std::string& user, const std::string& id);

// Gives each `pooled` array the id and the layout of its buffer. The result is for Request.taken.
absl::StatusOr<Outputs> ResolveInputs(Core& core, const std::string& user,
                                      v1::Submission& submission);

// Checks a client's move, and completes it.
absl::StatusOr<v1::Move> CheckMove(Core& core, const std::string& user, const v1::Move& asked);

v1::BufferList ListBuffers(Core& core, const std::string& user,
                           const v1::ListBuffersRequest& request);
absl::StatusOr<v1::BufferList> DropBuffers(Core& core, const std::string& user,
                                           const v1::BufferNames& names);

}  // namespace encke::broker
