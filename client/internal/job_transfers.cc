#include "client/internal/job_transfers.h"

#include "base/ids.h"
#include "base/status.h"

namespace encke::client {

absl::Status PutToWorker(transport::Peer& worker, const std::vector<LargeInput>& inputs) {
  for (const LargeInput& input : inputs) {
    const absl::Status status = worker.Put(input.buffer, input.array.source()).status();
    // One that it does not expect has come early, or else the attempt has ended.
    if (absl::IsAlreadyExists(status) || absl::IsNotFound(status)) continue;
    ENCKE_TRY(Annotate(status, "argument ", input.name));
  }
  return absl::OkStatus();
}

absl::Status PutToStore(transport::Peer& store, std::vector<LargeInput>& inputs) {
  for (LargeInput& input : inputs) {
    absl::StatusOr<std::string> checksum = store.Put(input.buffer, input.array.source());
    if (absl::IsAlreadyExists(checksum.status())) {
      if (!input.checksum.empty()) continue;
      // An earlier Put arrived, and its answer with the checksum was lost.
      input.buffer = input.buffer.substr(0, input.buffer.find('-') + 1) + RandomId();
      checksum = store.Put(input.buffer, input.array.source());
    }
    ENCKE_TRY(Annotate(checksum.status(), "argument ", input.name));
    input.checksum = *std::move(checksum);
  }
  return absl::OkStatus();
}

// A worker drops its outputs in the end anyway, so a failure here only delays that.
void ReleaseOutputs(transport::TransferClient& transfers, const v1::Job& job) {
  for (const v1::Output& output : job.outputs()) {
    if (!output.array().has_buffer()) continue;
    const absl::Status status = transfers.WithPeer(job.outputs_at(), [&](transport::Peer& worker) {
      return worker.Release(output.array().buffer());
    });
    if (transport::IsUnreachable(status)) return;
  }
}

}  // namespace encke::client
