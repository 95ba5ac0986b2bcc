// A job's large buffers, between the client and another node. Private to this folder.
#pragma once

#include <vector>

#include "client/internal/prepared_request.h"
#include "transport/transfer_client.h"

namespace encke::client {

absl::Status PutToWorker(transport::Peer& worker, const std::vector<LargeInput>& inputs);
// Sets each input's checksum, and may rename it.
absl::Status PutToStore(transport::Peer& store, std::vector<LargeInput>& inputs);
void ReleaseOutputs(transport::TransferClient& transfers, const v1::Job& job);

}  // namespace encke::client
