// X.509 certificates with P-256 keys.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace encke::trust {

// The name in every broker's certificate. The authority signs no other name, so clients can verify
// a broker at any address.
inline constexpr char kBrokerName[] = "broker.encke";

// A certificate and its private key, both in PEM.
struct KeyPair {
  std::string certificate;
  std::string key;
};

// For a pool's authority, or for a node whose callers know the certificate's hash.
absl::StatusOr<KeyPair> MakeSelfSigned(const std::string& name);
absl::StatusOr<KeyPair> MakeBrokerCertificate(const KeyPair& authority);

absl::StatusOr<std::string> CertificateToDer(const std::string& pem);
absl::StatusOr<std::string> CertificateFromDer(const std::string& der);
// The result does not depend on the PEM's spacing. Fails unless the key matches the certificate.
absl::StatusOr<std::string> KeyToDer(const KeyPair& pair);

}  // namespace encke::trust
