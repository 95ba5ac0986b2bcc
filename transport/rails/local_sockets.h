// Abstract Unix sockets. Anyone on the host can reach one, or take a name that is free, so each end
// checks the other's user.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "encke/v1/transport.pb.h"

namespace encke::transport {

absl::StatusOr<Fd> ListenLocally(const std::string& name);
// `name` is one of the node's sockets. Fails unless this user or the node's listens there.
absl::StatusOr<Fd> ConnectLocally(const std::string& name, const v1::Endpoint& node);

// Fails unless the socket's other end is this process's user, or else `other`.
absl::Status CheckPeerUser(int socket, std::optional<uid_t> other = std::nullopt);

// As in v1::Endpoint::host.
const std::string& HostId();

}  // namespace encke::transport
