// Checks a client's submission, and turns it into a `request` tuple.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "encke/v1/job.pb.h"
#include "tuplespace/space.h"

namespace encke::broker {

inline constexpr size_t kMaxKernelsInSequence = 16;

// Null if there is no kernel with that hash.
using Readings = std::function<const v1::Reading*(const std::string& hash)>;

// `flag` names the setting in the error.
absl::Status CheckSelectors(absl::string_view flag,
                            const google::protobuf::RepeatedPtrField<std::string>& texts);
absl::Status CheckTimeout(absl::string_view flag, double seconds);

// Checks everything that does not depend on the pool. NOT_FOUND if a kernel is unknown.
absl::StatusOr<v1::Request> MakeRequest(const v1::Submission& submission, const std::string& user,
                                        const Readings& readings, absl::Time now);

// Adds the user's prefix, so that users' holders cannot clash. An empty name stays empty.
std::string HolderName(const std::string& user, const std::string& holder);

// RESOURCE_EXHAUSTED once the space may take no new work.
absl::Status CheckRoom(const tuplespace::Space& space);

// Whether the job is cancelled when its client goes away, as it is unless its outputs are kept.
bool NeedsItsClient(const v1::Request& request);

// How a request relates to what the space holds under its id.
enum class SubmissionKind {
  kNew,
  // The same job is queued or finished.
  kRepeated,
  // The same job, but its buffers must now go through the broker.
  kRelayed,
  // The same job, which was cancelled only because its client was away. It starts afresh.
  kAbandoned,
};
// ALREADY_EXISTS if the id is another job's.
absl::StatusOr<SubmissionKind> ClassifySubmission(const tuplespace::Space& space,
                                                  const v1::Request& request);

// Writes the request, under `lease` unless that is 0, and a pending `buffer` tuple for each of its
// products. A repeated submission only moves a leased request to the new lease.
v1::Transaction Admit(const tuplespace::Space& space, v1::Request request, SubmissionKind kind,
                      uint64_t lease);

// Queues a detached job again, in place of its result, which must be a failure or a cancellation.
v1::Transaction Readmit(const tuplespace::Space& space, v1::Request request, absl::Time now);

// For a caller with gRPC alone, who has no data path: new buffers that the kernel writes travel in
// the messages, however large, for as long as those have room. One that does not fit may be scratch
// space, so it is an error only if the job would then return nothing.
absl::Status ReturnOutputsInline(v1::Request& request);

}  // namespace encke::broker
