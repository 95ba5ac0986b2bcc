// A worker's part in `encke fabric check`: it describes its host and tests its rails to others.
#pragma once

#include <stop_token>
#include <vector>

#include "encke/v1/rails.pb.h"
#include "transport/peer.h"
#include "trust/grants.h"

namespace encke::transport {

// Describes the interfaces behind this host's own endpoint, its RDMA ports and its memlock limit.
v1::RailSurvey SurveyHost(v1::Endpoint own, const PeerOptions& options);

// The grants that TryRails needs on the other node.
std::vector<trust::GrantSpec> GrantsForRailTrials();

// Fetches samples from the node on each rail in turn. The broker adds worker names and causes.
std::vector<v1::RailTrial> TryRails(const v1::Endpoint& node, const PeerOptions& options,
                                    const std::stop_token& stop);

}  // namespace encke::transport
