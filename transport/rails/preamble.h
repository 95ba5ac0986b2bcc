// The first bytes of a TCP connection, which let one port serve several purposes. A direct data
// link has none, and nor does gRPC.
#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace encke::transport {

struct Preamble {
  enum class Service : char {
    // A connection without a preamble.
    kNone = 0,
    kData = 'D',
    kRdma = 'R',
    kCommands = 'C',
    // A node waits for calls at a relay, and answers one.
    kRelayListen = 'L',
    kRelayAnswer = 'A',
  };
  // No frame, TLS record or HTTP request starts like this.
  static constexpr absl::string_view kMagic =
      "\xff"
      "Encke1";
  static constexpr size_t kRouteBytes = 32;
  static constexpr size_t kBytes = kMagic.size() + 1 + kRouteBytes;

  // `bytes` are kBytes long, and start with kMagic.
  static Preamble Parse(absl::string_view bytes) {
    const absl::string_view route = bytes.substr(kMagic.size() + 1);
    return {static_cast<Service>(bytes[kMagic.size()]),
            std::string(route.substr(0, route.find('\0')))};
  }
  std::string Encode() const {
    if (service == Service::kNone) return "";
    std::string bytes = std::string(kMagic) + static_cast<char>(service) + route;
    bytes.resize(kBytes);
    return bytes;
  }

  Service service = Service::kNone;
  // For a relay: the Endpoint.route of the node that is wanted, or the call that is answered.
  std::string route;
};

}  // namespace encke::transport
