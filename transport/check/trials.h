// A worker's part in a check of the rails.
#pragma once

#include <stop_token>
#include <vector>

#include "encke/v1/rails.pb.h"
#include "transport/peer.h"
#include "trust/grants.h"

namespace encke::transport {

// What this host has at the addresses of its own endpoint.
v1::RailSurvey Survey(const v1::Endpoint& own, const PeerOptions& options);

// What TryRails must be granted.
std::vector<trust::Terms> TermsOfTrials();

// Fetches samples from the node on each rail alone. It leaves out the workers' names and the cause.
std::vector<v1::RailTrial> TryRails(const v1::Endpoint& node, const PeerOptions& options,
                                    const std::stop_token& stop);

}  // namespace encke::transport
