#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace encke::rpc {

// HOST:PORT, [IPV6]:PORT or unix:PATH.
struct Address {
  // Set for a Unix socket, and then absolute.
  std::string path;
  // Without brackets.
  std::string host;
  int port = 0;

  bool is_tcp() const { return path.empty(); }
  std::string ToString() const;
};

// A comma-separated list, or if that is empty the default: a socket in a folder that only this
// user can open. TCP is refused unless `tcp_allowed`.
absl::StatusOr<std::vector<Address>> ParseAddresses(absl::string_view list, bool tcp_allowed);

}  // namespace encke::rpc
