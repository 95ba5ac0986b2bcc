// TLS 1.3 on a socket that never blocks. Private to this folder.
//
// A node makes its own certificate, and callers learn its hash from the broker. They show none:
// their grants say what they may do.
#pragma once

#include <openssl/ssl.h>

#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "base/unique_handle.h"

namespace encke::transport {

// What all the links of one node, or to one node, share. Thread-safe.
class TlsContext {
 public:
  static absl::StatusOr<std::shared_ptr<const TlsContext>> ForNode();
  static absl::StatusOr<std::shared_ptr<const TlsContext>> ForCaller(std::string certificate_hash);

  const std::string& certificate_hash() const { return certificate_hash_; }

 private:
  friend class TlsStream;

  std::shared_ptr<SSL_CTX> context_;
  std::string certificate_hash_;
  bool calls_ = false;
};
// Null for links without TLS.
using TlsContextPtr = std::shared_ptr<const TlsContext>;

// Errors are those of Link::health.
class TlsStream {
 public:
  TlsStream(TlsContextPtr context, int socket);
  TlsStream(const TlsStream&) = delete;
  TlsStream& operator=(const TlsStream&) = delete;

  // Goes as far as it can without waiting. The rest are for once it is established.
  absl::Status Shake();
  bool established() const { return established_; }
  // The handshake waits for room in the socket, and not for the other end.
  bool wants_to_write() const;

  // Whether this is the caller's end.
  bool calls() const { return context_->calls_; }
  // 256 bits that only the two ends know, and that differ for each purpose and each handshake.
  absl::StatusOr<std::string> ExportSecret(const std::string& purpose) const;

  // How many bytes moved, which is 0 if the socket is not ready. After that, a write must be
  // repeated with bytes that start the same.
  absl::StatusOr<size_t> Read(std::span<char> into);
  absl::StatusOr<size_t> Write(std::span<const char> bytes);

 private:
  // For a call that has not succeeded. OK if it only has to wait.
  absl::Status Explain(int result) const;

  const TlsContextPtr context_;
  int socket_;
  UniqueHandle<SSL, SSL_free> ssl_;
  bool established_ = false;
};

}  // namespace encke::transport
