// Adds up the statistics of transfers.
#pragma once

#include <algorithm>

#include "encke/v1/transport.pb.h"

namespace encke::transport {

inline void AddTraffic(const v1::Traffic& part, v1::Traffic& total) {
  auto& rails = *total.mutable_rails();
  for (const v1::Traffic::Rail& rail : part.rails()) {
    const auto same = std::ranges::find_if(rails, [&](const v1::Traffic::Rail& known) {
      return known.transport() == rail.transport() && known.address() == rail.address();
    });
    if (same == rails.end()) {
      *rails.Add() = rail;
    } else {
      same->set_bytes(same->bytes() + rail.bytes());
    }
  }
  total.set_failovers(total.failovers() + part.failovers());
  total.set_resent_bytes(total.resent_bytes() + part.resent_bytes());
  total.set_longest_pause_seconds(
      std::max(total.longest_pause_seconds(), part.longest_pause_seconds()));
}

// `rail_of` returns the transport and address of a path. Paths on the same rail are merged.
template <typename RailOf>
v1::Traffic TrafficOf(const v1::DataFrame::Tally& stats, RailOf rail_of) {
  v1::Traffic part;
  for (int path = 0; path < stats.bytes_by_path_size(); ++path) {
    if (stats.bytes_by_path(path) == 0) continue;
    (*part.add_rails() = rail_of(path)).set_bytes(stats.bytes_by_path(path));
  }
  part.set_failovers(stats.failovers());
  part.set_resent_bytes(stats.resent_bytes());
  part.set_longest_pause_seconds(stats.longest_pause_seconds());
  v1::Traffic merged;
  AddTraffic(part, merged);
  return merged;
}

}  // namespace encke::transport
