#include "trust/certificates.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "base/ids.h"
#include "base/status.h"
#include "base/unique_handle.h"

namespace encke::trust {
namespace {

using Bio = UniqueHandle<BIO, BIO_free>;
using Certificate = UniqueHandle<X509, X509_free>;
using Key = UniqueHandle<EVP_PKEY, EVP_PKEY_free>;

// Tokens carry the authority's certificate, so replacing it means replacing them all.
constexpr int kLifetimeDays = 30 * 365;
// Certificates are valid from the past, for hosts whose clocks are behind.
constexpr int kBackdatedDays = 7;

Bio BioOver(const std::string& bytes) {
  return Bio(BIO_new_mem_buf(bytes.data(), static_cast<int>(bytes.size())));
}

absl::Status Damaged(const char* what) {
  ERR_clear_error();
  return Invalid("its ", what, " is missing or damaged");
}

// Returns what `write` puts into a memory BIO. `write` returns 1 for success.
template <typename Write>
absl::StatusOr<std::string> WriteToString(Write write) {
  const Bio bio(BIO_new(BIO_s_mem()));
  if (!bio || write(bio.get()) != 1) return absl::InternalError("OpenSSL cannot encode a key");
  char* bytes = nullptr;
  const size_t size = BIO_get_mem_data(bio.get(), &bytes);
  return std::string(bytes, size);
}

absl::StatusOr<Certificate> ParseCertificate(const std::string& pem) {
  Certificate parsed(PEM_read_bio_X509(BioOver(pem).get(), nullptr, nullptr, nullptr));
  if (!parsed) return Damaged("certificate");
  return parsed;
}

absl::StatusOr<Key> ParseKey(const std::string& pem) {
  // With no passphrase given, OpenSSL would ask on the terminal.
  char passphrase[] = "";
  Key parsed(PEM_read_bio_PrivateKey(BioOver(pem).get(), nullptr, nullptr, passphrase));
  if (!parsed) return Damaged("key");
  return parsed;
}

// Strict verifiers, such as Python's from 3.13 on, need the key usage and the key identifiers.
bool AddExtensions(X509* certificate, X509* issuer, const std::string& name) {
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  const auto add = [&](int kind, const std::string& value) {
    const UniqueHandle<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str()));
    return extension && X509_add_ext(certificate, extension.get(), -1) == 1;
  };
  if (issuer != nullptr) {
    return add(NID_subject_alt_name, "DNS:" + name) &&
           add(NID_authority_key_identifier, "keyid,issuer");
  }
  return add(NID_basic_constraints, "critical,CA:TRUE") &&
         add(NID_key_usage, "critical,keyCertSign,digitalSignature") &&
         add(NID_subject_key_identifier, "hash");
}

// Without an issuer, the certificate is self-signed and may sign others.
absl::StatusOr<KeyPair> Issue(const std::string& name, X509* issuer, EVP_PKEY* issuer_key) {
  const Key key(EVP_EC_gen("P-256"));
  const Certificate owned(X509_new());
  X509* x509 = owned.get();
  const uint64_t serial_number = Checksum(RandomBytes(8)) % UINT32_MAX + 1;
  const bool done =
      key && x509 != nullptr && X509_set_version(x509, X509_VERSION_3) == 1 &&
      ASN1_INTEGER_set_uint64(X509_get_serialNumber(x509), serial_number) == 1 &&
      X509_time_adj_ex(X509_getm_notBefore(x509), -kBackdatedDays, 0, nullptr) != nullptr &&
      X509_time_adj_ex(X509_getm_notAfter(x509), kLifetimeDays, 0, nullptr) != nullptr &&
      X509_NAME_add_entry_by_txt(X509_get_subject_name(x509), "CN", MBSTRING_ASC,
                                 reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1,
                                 0) == 1 &&
      X509_set_issuer_name(x509, X509_get_subject_name(issuer != nullptr ? issuer : x509)) == 1 &&
      X509_set_pubkey(x509, key.get()) == 1 && AddExtensions(x509, issuer, name) &&
      X509_sign(x509, issuer != nullptr ? issuer_key : key.get(), EVP_sha256()) > 0;
  if (!done) return absl::InternalError("OpenSSL cannot make a certificate");
  KeyPair pair;
  ENCKE_ASSIGN(pair.certificate,
               WriteToString([&](BIO* to) { return PEM_write_bio_X509(to, x509); }));
  ENCKE_ASSIGN(pair.key, WriteToString([&](BIO* to) {
                 return PEM_write_bio_PrivateKey(to, key.get(), nullptr, nullptr, 0, nullptr,
                                                 nullptr);
               }));
  return pair;
}

}  // namespace

absl::StatusOr<KeyPair> MakeSelfSigned(const std::string& name) {
  return Issue(name, nullptr, nullptr);
}

absl::StatusOr<KeyPair> MakeBrokerCertificate(const KeyPair& authority) {
  ENCKE_ASSIGN(const Certificate issuer, ParseCertificate(authority.certificate));
  ENCKE_ASSIGN(const Key key, ParseKey(authority.key));
  return Issue(kBrokerName, issuer.get(), key.get());
}

absl::StatusOr<std::string> CertificateToDer(const std::string& pem) {
  ENCKE_ASSIGN(const Certificate parsed, ParseCertificate(pem));
  return WriteToString([&](BIO* to) { return i2d_X509_bio(to, parsed.get()); });
}

absl::StatusOr<std::string> CertificateFromDer(const std::string& der) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(der.data());
  const Certificate parsed(d2i_X509(nullptr, &bytes, static_cast<int64_t>(der.size())));
  if (!parsed || X509_verify(parsed.get(), X509_get0_pubkey(parsed.get())) != 1) {
    return Damaged("certificate");
  }
  return WriteToString([&](BIO* to) { return PEM_write_bio_X509(to, parsed.get()); });
}

absl::StatusOr<std::string> KeyToDer(const KeyPair& pair) {
  ENCKE_ASSIGN(const Certificate certificate, ParseCertificate(pair.certificate));
  ENCKE_ASSIGN(const Key key, ParseKey(pair.key));
  if (X509_check_private_key(certificate.get(), key.get()) != 1) return Damaged("key");
  return WriteToString([&](BIO* to) { return i2d_PrivateKey_bio(to, key.get()); });
}

}  // namespace encke::trust
