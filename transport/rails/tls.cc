#include "transport/rails/tls.h"

#include <openssl/err.h>
#include <sys/socket.h>

#include <array>

#include "base/status.h"
#include "base/units.h"
#include "transport/rails/sockets.h"
#include "trust/certificates.h"
#include "trust/crypto.h"

namespace encke::transport {
namespace {

// Lets one system call read several TLS records.
constexpr size_t kReadAheadBytes = 128 * kKiB;

int SocketOf(BIO* bio) { return *static_cast<int*>(BIO_get_data(bio)); }

int SetRetryFlags(BIO* bio, ssize_t count, int direction) {
  BIO_clear_retry_flags(bio);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
    BIO_set_flags(bio, direction | BIO_FLAGS_SHOULD_RETRY);
  }
  return static_cast<int>(count);
}

// OpenSSL's own socket BIO would raise SIGPIPE in a client's program.
const BIO_METHOD* SocketBioMethod() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "socket");
    BIO_meth_set_write(made, [](BIO* bio, const char* bytes, int size) {
      return SetRetryFlags(bio, send(SocketOf(bio), bytes, size, MSG_NOSIGNAL), BIO_FLAGS_WRITE);
    });
    BIO_meth_set_read(made, [](BIO* bio, char* bytes, int size) {
      return SetRetryFlags(bio, recv(SocketOf(bio), bytes, size, 0), BIO_FLAGS_READ);
    });
    BIO_meth_set_ctrl(made, [](BIO*, int command, int64_t, void*) -> int64_t {
      return command == BIO_CTRL_FLUSH ? 1 : 0;
    });
    return made;
  }();
  return method;
}

absl::StatusOr<std::shared_ptr<SSL_CTX>> NewContext() {
  std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  if (!context || SSL_CTX_set_min_proto_version(context.get(), TLS1_3_VERSION) != 1) {
    return absl::InternalError("OpenSSL has no TLS 1.3");
  }
  SSL_CTX_set_mode(context.get(),
                   SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  SSL_CTX_set_num_tickets(context.get(), 0);
  SSL_CTX_set_read_ahead(context.get(), 1);
  SSL_CTX_set_default_read_buffer_len(context.get(), kReadAheadBytes);
  return context;
}

std::string HashOf(X509* certificate) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> hash{};
  unsigned size = 0;
  if (certificate != nullptr) X509_digest(certificate, EVP_sha256(), hash.data(), &size);
  return {hash.begin(), hash.begin() + size};
}

// SSL_get_error consults the error queue and errno, so stale values would mislead it.
void ClearErrors() {
  ERR_clear_error();
  errno = 0;
}

}  // namespace

absl::StatusOr<TlsContextPtr> TlsContext::ForNode() {
  auto node = std::make_shared<TlsContext>();
  ENCKE_ASSIGN(node->context_, NewContext());
  ENCKE_ASSIGN(const trust::KeyPair pair, trust::MakeSelfSigned("node"));
  ENCKE_ASSIGN(const std::string certificate, trust::CertificateToDer(pair.certificate));
  ENCKE_ASSIGN(const std::string key, trust::KeyToDer(pair));
  SSL_CTX* context = node->context_.get();
  if (SSL_CTX_use_certificate_ASN1(context, certificate.size(),
                                   trust::AsUnsigned(certificate.data())) != 1 ||
      SSL_CTX_use_PrivateKey_ASN1(EVP_PKEY_EC, context, trust::AsUnsigned(key.data()),
                                  key.size()) != 1) {
    return absl::InternalError("OpenSSL refuses the node's certificate");
  }
  node->certificate_hash_ = trust::Sha256(certificate);
  return node;
}

absl::StatusOr<TlsContextPtr> TlsContext::ForCaller(std::string certificate_hash) {
  auto caller = std::make_shared<TlsContext>();
  ENCKE_ASSIGN(caller->context_, NewContext());
  caller->certificate_hash_ = std::move(certificate_hash);
  caller->is_caller_ = true;
  return caller;
}

TlsStream::TlsStream(TlsContextPtr context, int socket)
    : context_(std::move(context)), socket_(socket), ssl_(SSL_new(context_->context_.get())) {
  BIO* bio = BIO_new(SocketBioMethod());
  if (!ssl_ || bio == nullptr) throw std::bad_alloc();
  BIO_set_data(bio, &socket_);
  BIO_set_init(bio, 1);
  SSL_set_bio(ssl_.get(), bio, bio);
  context_->is_caller_ ? SSL_set_connect_state(ssl_.get()) : SSL_set_accept_state(ssl_.get());
}

absl::Status TlsStream::Handshake() {
  ClearErrors();
  if (const int result = SSL_do_handshake(ssl_.get()); result != 1) return StatusOf(result);
  if (context_->is_caller_ &&
      HashOf(SSL_get0_peer_certificate(ssl_.get())) != context_->certificate_hash_) {
    return absl::NotFoundError("another node answers at that address");
  }
  established_ = true;
  return absl::OkStatus();
}

bool TlsStream::wants_to_write() const { return SSL_want_write(ssl_.get()); }

absl::StatusOr<std::string> TlsStream::ExportSecret(const std::string& purpose) const {
  // RFC 5705 leaves the labels that start with this word to private use.
  const std::string label = "EXPERIMENTAL encke " + purpose;
  std::array<unsigned char, 32> secret{};
  if (!established_ || SSL_export_keying_material(ssl_.get(), secret.data(), secret.size(),
                                                  label.data(), label.size(), nullptr, 0, 0) != 1) {
    return absl::InternalError("OpenSSL cannot export a key from the TLS link");
  }
  return std::string(secret.begin(), secret.end());
}

absl::StatusOr<size_t> TlsStream::Read(std::span<char> into) {
  ClearErrors();
  size_t count = 0;
  if (SSL_read_ex(ssl_.get(), into.data(), into.size(), &count) != 1) ENCKE_TRY(StatusOf(0));
  return count;
}

absl::StatusOr<size_t> TlsStream::Write(std::span<const char> bytes) {
  ClearErrors();
  size_t count = 0;
  if (SSL_write_ex(ssl_.get(), bytes.data(), bytes.size(), &count) != 1) ENCKE_TRY(StatusOf(0));
  return count;
}

absl::Status TlsStream::StatusOf(int result) const {
  const int number = errno;
  const int error = SSL_get_error(ssl_.get(), result);
  if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) return absl::OkStatus();
  if (error == SSL_ERROR_SYSCALL && number != 0) return SocketFailure(number);
  if (error != SSL_ERROR_SSL) return absl::AbortedError("the other end closed the connection");
  const char* reason = ERR_reason_error_string(ERR_get_error());
  return absl::DataLossError(absl::StrCat("TLS failed: ", reason != nullptr ? reason : "no cause"));
}

}  // namespace encke::transport
