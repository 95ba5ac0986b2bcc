// Administration of a pool: its brokers, devices, rails and tuple space. client.h has the
// contracts.
#pragma once

#include "client/internal/broker_connection.h"

namespace encke::client {

// Asks each broker in turn, without a BrokerConnection, since that would need a leader.
absl::StatusOr<v1::ClusterState> QueryClusterState(rpc::BrokerList brokers);

absl::StatusOr<std::vector<v1::Device>> SetDraining(BrokerConnection& connection,
                                                    const std::string& name, bool draining);
absl::StatusOr<v1::RailFindings> RunRailCheck(
    BrokerConnection& connection, const v1::RailCheck& check,
    const std::function<void(const v1::RailFindings&)>& on_progress);
absl::Status WatchTuples(BrokerConnection& connection, const v1::Subscription& subscription,
                         const std::function<bool(const v1::Change&)>& on_change,
                         absl::Time deadline);

}  // namespace encke::client
