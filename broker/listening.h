// What a broker on either store does with its addresses.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/log.h"
#include "rpc/address.h"

namespace encke::broker {

// Buffers are served over TCP only where the broker itself is.
inline std::vector<std::string> DataHosts(const std::vector<rpc::Address>& addresses) {
  std::vector<std::string> hosts;
  for (const rpc::Address& address : addresses) {
    if (address.is_tcp()) hosts.push_back(address.host);
  }
  return hosts;
}

inline void LogListening(const std::string& who, const std::vector<rpc::Address>& addresses) {
  const auto spell = [](std::string* out, const rpc::Address& one) { *out += one.ToString(); };
  Log(who, " listening on ", absl::StrJoin(addresses, ",", spell));
}

}  // namespace encke::broker
