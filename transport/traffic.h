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

}  // namespace encke::transport
