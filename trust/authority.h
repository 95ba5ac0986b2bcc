// What makes a pool one: the key by which clients know its brokers, and its first admin.
#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "encke/v1/access.pb.h"
#include "trust/certificates.h"
#include "trust/tokens.h"

namespace encke::trust {

// In a broker's state folder.
inline constexpr char kAuthorityFile[] = "authority.pem";

// A new token for that authority, with its `text` and its `secret_hash`.
v1::Token MintToken(v1::Token::Role role, const std::string& name, const std::string& authority);

class Authority {
 public:
  // Writes a new one, and gives its first admin's token. ALREADY_EXISTS if there is such a file.
  static absl::StatusOr<v1::Token> Create(const std::filesystem::path& file);
  static absl::StatusOr<Authority> Load(const std::filesystem::path& file);

  const KeyPair& keys() const { return keys_; }
  // In DER, as tokens carry it.
  const std::string& certificate() const { return certificate_; }
  // Without its text.
  const v1::Token& first_admin() const { return first_admin_; }

  // These two are the same on all of the pool's brokers. The first seals grants for their stores.
  const std::string& store_secret() const { return store_secret_; }
  // With this, one broker vouches to another for the owner of its socket.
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
