// Finished jobs: which of them wait to be fetched, and how they are forgotten.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "encke/v1/broker.pb.h"
#include "tuplespace/space.h"

namespace encke::broker {

struct OutputBytes {
  // Stored in the `result` tuple.
  uint64_t small = 0;
  // In the broker's store.
  uint64_t large = 0;

  uint64_t total() const { return small + large; }
};
// The outputs that a staged job with this call will leave with the broker if it succeeds.
OutputBytes OutputBytesOf(const v1::Call& call);
// The outputs that this finished job has left with the broker.
OutputBytes OutputBytesOf(const v1::Job& job);

// A batch's job that did not succeed stays until it is retried or forgotten. No fetch counts.
bool AwaitsRetry(const v1::Job& job);
// Whether the result stays until someone has fetched it. A cancelled job has nothing to fetch.
bool StaysUntilFetched(const v1::Job& job);
// Whether the result stays until it is fetched, and has not been fetched yet.
bool IsUnfetched(const tuplespace::Space& space, const std::string& key, const v1::Job& job);
// When the last output was fetched. Unset unless this `job-receipt` tuple covers every output.
std::optional<absl::Time> CompletionOf(const v1::Tuple& receipt);

// Removes a result with its decisions, its receipt and the request that is kept for a retry.
v1::Transaction RemoveResult(const tuplespace::Space& space, const v1::Tuple& result);
// The same, and drops the buffers that the job keeps.
v1::Transaction ForgetTransaction(const tuplespace::Space& space, const std::string& key);

}  // namespace encke::broker
