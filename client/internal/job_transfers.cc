#include "client/internal/job_transfers.h"

#include "base/ids.h"
#include "base/status.h"

namespace encke::client {

absl::Status SendInputsToWorker(transport::TransferClient& client, const v1::Endpoint& worker,
                                const std::vector<LargeInput>& inputs) {
  return client.WithPeer(worker, [&](transport::Peer& peer) {
    for (const LargeInput& input : inputs) {
      const absl::Status status = peer.Put(input.buffer, input.array.source()).status();
      // The worker has the input from an earlier transfer, or the attempt has ended.
      if (absl::IsAlreadyExists(status) || absl::IsNotFound(status)) continue;
      ENCKE_TRY(Annotate(status, "argument ", input.name));
    }
    return absl::OkStatus();
  });
}

absl::Status SendInputsToStore(transport::TransferClient& client, const v1::Endpoint& store,
                               std::vector<LargeInput>& inputs) {
  const auto put_all = [&](transport::Peer& peer) {
    for (LargeInput& input : inputs) {
      absl::StatusOr<std::string> checksum = peer.Put(input.buffer, input.array.source());
      if (absl::IsAlreadyExists(checksum.status())) {
        if (!input.checksum.empty()) continue;
        // An earlier Put arrived, but its answer with the checksum was lost.
        input.buffer = input.buffer.substr(0, input.buffer.find('-') + 1) + RandomId();
        checksum = peer.Put(input.buffer, input.array.source());
      }
      ENCKE_TRY(Annotate(checksum.status(), "argument ", input.name));
      input.checksum = *std::move(checksum);
    }
    return absl::OkStatus();
  };
  return Annotate(client.WithPeer(store, put_all), "cannot send to the broker's store");
}

FetchedOutputs FetchOutputs(transport::TransferClient& client, const v1::Endpoint& node,
                            const v1::Job& job, OutputOptions options) {
  FetchedOutputs fetched;
  options.interrupted = [&] { return client.interrupted(); };
  options.fetch = [&](const v1::Array& array, const transport::Sink& sink) {
    absl::Status status = client.WithPeer(node, [&](transport::Peer& peer) {
      fetched.started = true;
      return peer.Get(array.buffer(), sink, array.checksum());
    });
    fetched.lost = transport::IsUnreachable(status) || absl::IsNotFound(status) ||
                   transport::IsPostponed(status);
    return status;
  };
  fetched.result = WriteOutputs(job, options);
  return fetched;
}

void ReleaseOutputs(transport::TransferClient& client, const v1::Job& job) {
  for (const v1::Output& output : job.outputs()) {
    if (!output.array().has_buffer()) continue;
    const auto release = [&](transport::Peer& peer) {
      return peer.Release(output.array().buffer());
    };
    if (transport::IsUnreachable(client.WithPeer(job.outputs_at(), release))) return;
  }
}

}  // namespace encke::client
