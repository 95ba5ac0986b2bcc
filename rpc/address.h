#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace encke::rpc {

// HOST:PORT, [IPV6]:PORT or unix:PATH.
struct Address {
  // The absolute path of a Unix socket. Empty for TCP.
  std::string path;
  // An IPv6 address is held without its brackets.
  std::string host;
  int port = 0;

  bool is_tcp() const { return path.empty(); }
  std::string ToString() const;
};

// The folder of the default socket, which only this user can open. It is made if need be.
absl::StatusOr<std::filesystem::path> RuntimeFolder();

// Parses a comma-separated list. An empty list gives the default address: a socket in a folder that
// only this user can open. TCP addresses are refused unless `tcp_allowed`.
absl::StatusOr<std::vector<Address>> ParseAddresses(absl::string_view list, bool tcp_allowed);

}  // namespace encke::rpc
