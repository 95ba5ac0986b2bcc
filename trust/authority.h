// A pool's root of trust: the certificate authority for its brokers, and its first admin.
#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "encke/v1/access.pb.h"
#include "trust/certificates.h"
#include "trust/tokens.h"

namespace encke::trust {

// The authority's file name in a broker's state folder.
inline constexpr char kAuthorityFile[] = "authority.pem";

// Makes a token, with its `text` and `secret_hash`. `authority` is the pool's certificate in DER.
v1::Token MintToken(v1::Token::Role role, const std::string& name, const std::string& authority);

class Authority {
 public:
  // Writes a new authority and returns its first admin's token. ALREADY_EXISTS if the file exists.
  static absl::StatusOr<v1::Token> Create(const std::filesystem::path& file);
  static absl::StatusOr<Authority> Load(const std::filesystem::path& file);

  const KeyPair& keys() const { return keys_; }
  // In DER, as tokens carry it.
  const std::string& certificate() const { return certificate_; }
  // The token has no `text`: only Create returns that.
  const v1::Token& first_admin() const { return first_admin_; }

  // Both are the same on all of a pool's brokers. This one seals the grants for their stores.
  const std::string& store_secret() const { return store_secret_; }
  // A follower presents this when it relays a call from the owner of its Unix socket.
  const Credential& local_credential() const { return local_credential_; }

 private:
  static absl::StatusOr<Authority> Parse(const std::string& text);

  KeyPair keys_;
  std::string certificate_;
  v1::Token first_admin_;
  std::string store_secret_;
  Credential local_credential_;
};

}  // namespace encke::trust
