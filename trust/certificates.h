// X.509 certificates with P-256 keys.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace encke::trust {

// The name in every broker's certificate. A pool's authority signs no other, so brokers may be
// reached at any address.
inline constexpr char kBrokerName[] = "broker.encke";

// In PEM.
struct KeyPair {
  std::string certificate;
  std::string key;
};

// One that signs itself: a pool's authority, or that of a node whose callers know its hash.
absl::StatusOr<KeyPair> MakeSelfSigned(const std::string& name);
absl::StatusOr<KeyPair> MakeBrokerCertificate(const KeyPair& authority);

absl::StatusOr<std::string> CertificateToDer(const std::string& pem);
absl::StatusOr<std::string> CertificateFromDer(const std::string& der);
// The same bytes however the PEM is spaced. An error unless the key is the certificate's.
absl::StatusOr<std::string> KeyToDer(const KeyPair& pair);

}  // namespace encke::trust
