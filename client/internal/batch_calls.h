// The calls for batches that take more than one RPC, or check their answer.
#pragma once

#include "client/client.h"
#include "client/internal/broker_connection.h"

namespace encke::client {

absl::StatusOr<v1::Batch> CountBatch(BrokerConnection& connection, const std::string& name);
absl::StatusOr<BatchPage> ReadBatchPage(BrokerConnection& connection, const std::string& name,
                                        const std::string& token);
absl::StatusOr<uint64_t> ChangeWholeBatch(BrokerConnection& connection, const std::string& name,
                                          v1::ChangeBatchRequest::Action action);

}  // namespace encke::client
