// Who is at the other end of a call.
#pragma once

#include <string>

#include "encke/v1/access.pb.h"
#include "proto/schema.h"

namespace encke::rpc {

// What a caller says of itself. Both may be empty.
struct Claim {
  std::string token;
  // An admin acts as this user.
  std::string as_user;
};

// What a server has seen of a caller, before anything is checked.
struct Origin {
  Claim claim;
  // As gRPC names it.
  std::string address;

  // Only the server's owner can open its Unix socket.
  bool is_owner() const { return address.starts_with("unix:"); }
};

// As it is by default, it is that of every caller in a pool without an authority.
struct Identity {
  v1::Token::Role role = v1::Token::ADMIN;
  // For a worker, the name that its token is for, if any.
  std::string user = schema::kDefaultUser;
  // The id. Empty without a token.
  std::string token;

  bool is_admin() const { return role == v1::Token::ADMIN; }
  bool is_client() const { return role == v1::Token::CLIENT; }
  // Whose its leases and open calls are. Empty for an admin.
  std::string party() const {
    if (role != v1::Token::WORKER) return is_client() ? user : "";
    return user.empty() ? "#" + token : "@" + user;
  }
};

}  // namespace encke::rpc
