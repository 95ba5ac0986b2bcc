// Listening and connecting. Private to this folder.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/fd.h"

namespace encke::transport {

// Abstract Unix sockets. Anyone on the host can reach one, so both ends check the other's user.
absl::StatusOr<Fd> ListenLocal(const std::string& name);
absl::StatusOr<Fd> ConnectLocal(const std::string& name);
absl::Status CheckSameUser(int socket);

struct TcpListener {
  Fd socket;
  // HOST:PORT, with an empty host for a wildcard.
  std::string address;
};
absl::StatusOr<TcpListener> ListenTcp(const std::string& host);
absl::StatusOr<Fd> ConnectTcp(const std::string& address, const std::string& default_host,
                              absl::Duration patience);

}  // namespace encke::transport
