// TLS 1.3 on a non-blocking socket. Private to transport/.
//
// A node makes a self-signed certificate, and callers learn its hash from the broker. Callers have
// no certificate: their grants say what they may do.
#pragma once

#include <openssl/ssl.h>

#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "base/unique_handle.h"

namespace encke::transport {

// The settings shared by all of a node's links, or all of a caller's links to a node. Thread-safe.
class TlsContext {
 public:
  static absl::StatusOr<std::shared_ptr<const TlsContext>> ForNode();
  static absl::StatusOr<std::shared_ptr<const TlsContext>> ForCaller(std::string certificate_hash);

  const std::string& certificate_hash() const { return certificate_hash_; }

 private:
  friend class TlsStream;

  std::shared_ptr<SSL_CTX> context_;
  std::string certificate_hash_;
  bool is_caller_ = false;
};
// Null for links without TLS.
using TlsContextPtr = std::shared_ptr<const TlsContext>;

// Errors have the codes that Link::health defines.
class TlsStream {
 public:
  TlsStream(TlsContextPtr context, int socket);
  TlsStream(const TlsStream&) = delete;
  TlsStream& operator=(const TlsStream&) = delete;

  // Advances the handshake without blocking. Read, Write and ExportSecret need it established.
  absl::Status Handshake();
  bool established() const { return established_; }
  // Whether the handshake is waiting for room in the socket, and not for the other end.
  bool wants_to_write() const;

  bool is_caller() const { return context_->is_caller_; }
  // 256 bits that only the two ends know, and that differ for each purpose and each handshake.
  absl::StatusOr<std::string> ExportSecret(const std::string& purpose) const;

  // Each returns how many bytes it moved, which is 0 if the socket is not ready. A write that
  // returned 0 must be repeated with bytes that start the same.
  absl::StatusOr<size_t> Read(std::span<char> into);
  absl::StatusOr<size_t> Write(std::span<const char> bytes);

 private:
  // Converts the result of a failed OpenSSL call. Returns OK if the call only has to be retried.
  absl::Status StatusOf(int result) const;

  const TlsContextPtr context_;
  int socket_;
  UniqueHandle<SSL, SSL_free> ssl_;
  bool established_ = false;
};

}  // namespace encke::transport
