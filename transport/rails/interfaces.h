// This host's network interfaces, and its routes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "transport/rails/sockets.h"

namespace encke::transport {

// One address of one of this host's network interfaces.
struct Interface {
  bool Reaches(const SocketAddress& other) const;

  SocketAddress address;
  SocketAddress netmask;
  std::string name;
  bool is_up;
  // The interface is up and has a physical link (IFF_RUNNING).
  bool has_carrier;
};
// Leaves out link-local addresses, which other hosts could not name. IPv4 comes first.
std::vector<Interface> ListInterfaces();
std::optional<Interface> InterfaceWith(const SocketAddress& address);
// Returns 0 if the interface no longer exists.
uint32_t MtuOf(const Interface& interface);

// The hosts that a --data-listen stands for: the first address of the interface of that name, each
// address in a subnet such as 10.1.0.0/16, or else the text itself.
absl::StatusOr<std::vector<std::string>> HostsNamedBy(const std::string& text);

// This host's address on the route to `host`. Sends nothing.
absl::StatusOr<std::string> LocalAddressToward(const std::string& host);
// Whether a packet from the interface's address to `to` leaves by that interface, as it does where
// each address has routes of its own. Sends nothing.
bool LeavesBy(const Interface& interface, const SocketAddress& to);

}  // namespace encke::transport
