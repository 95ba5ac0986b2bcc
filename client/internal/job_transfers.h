// Blocking transfers of a job's large buffers between the client and a worker or the store.
#pragma once

#include "client/internal/outputs.h"
#include "client/internal/prepared_request.h"
#include "transport/transfer_client.h"

namespace encke::client {

absl::Status SendInputsToWorker(transport::TransferClient& client, const v1::Endpoint& worker,
                                const std::vector<LargeInput>& inputs);
// Sets each input's checksum, and may give its buffer a new name.
absl::Status SendInputsToStore(transport::TransferClient& client, const v1::Endpoint& store,
                               std::vector<LargeInput>& inputs);

struct FetchedOutputs {
  absl::StatusOr<Result> result;
  // The node was reached, so a destination may have been partly overwritten.
  bool started = false;
  // The node could not provide an output.
  bool lost = false;
};
FetchedOutputs FetchOutputs(transport::TransferClient& client, const v1::Endpoint& node,
                            const v1::Job& job, OutputOptions options);
// Failures are ignored, since a worker drops its outputs after a while anyway.
void ReleaseOutputs(transport::TransferClient& client, const v1::Job& job);

}  // namespace encke::client
