// Who is at the other end of a call.
#pragma once

#include <string>

#include "encke/v1/access.pb.h"
#include "proto/schema.h"

namespace encke::rpc {

// The credentials that a caller presents, not yet verified. Either field may be empty.
struct Claim {
  std::string token;
  // The user that an admin asks to act as.
  std::string as_user;
};

// What a server has seen of a caller, before anything is checked.
struct Origin {
  Claim claim;
  // The peer's address, in gRPC's notation.
  std::string address;

  // Only the server's owner can open its Unix socket.
  bool is_owner() const { return address.starts_with("unix:"); }
};

// An authenticated caller. In a pool without an authority, every caller has the default values.
struct Identity {
  v1::Token::Role role = v1::Token::ADMIN;
  // For a worker, the name that its token is for, if any.
  std::string user = schema::kDefaultUser;
  // The token's id. Empty for a caller without a token.
  std::string token;

  bool is_admin() const { return role == v1::Token::ADMIN; }
  bool is_client() const { return role == v1::Token::CLIENT; }
  // The name under which the caller's leases and open calls are accounted. Empty for an admin.
  std::string principal() const {
    if (role != v1::Token::WORKER) return is_client() ? user : "";
    return user.empty() ? "#" + token : "@" + user;
  }
};

}  // namespace encke::rpc
