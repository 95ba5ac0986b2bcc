// The encryption of an RDMA link, with AES-256-GCM. Private to this folder.
//
// Messages and chunks each have a secret for each direction, exported from the link's own TLS
// handshake. A nonce counts what has been encrypted under one secret. So a chunk that is sent again
// gets a new nonce, and a link that replaces another gets new secrets.
#pragma once

#include <openssl/evp.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "base/unique_handle.h"
#include "transport/engine/link.h"
#include "transport/rails/tls.h"

namespace encke::transport {

// From the two offers of a link. An error if this end has keys and the other will not use them.
absl::StatusOr<bool> MustEncrypt(Frame::Offer::Protection own, Frame::Offer::Protection other);

// The `wire` of each call may be memory that a NIC reads and writes at any time: it never holds
// plaintext, and each of its bytes is touched once. After an error, `plain` holds nothing of use.
class LinkCipher {
 public:
  static constexpr size_t kTagBytes = 16;
  // Each key does this many encryptions, or at most 64 GiB, which is well within GCM's limits.
  static constexpr uint64_t kUsesPerKey = 1 << 16;

  // The stream is established.
  static absl::StatusOr<std::unique_ptr<LinkCipher>> Create(const TlsStream& tls);

  // `wire` is kTagBytes longer than `plain`. Only the very next message decrypts.
  absl::Status EncryptMessage(std::span<const char> plain, std::span<char> wire);
  absl::Status DecryptMessage(std::span<const char> wire, std::span<char> plain);

  // `wire` is as long as `plain`, and the chunk's notice has its number and tag. A receiver may
  // skip chunks, but cannot go back.
  absl::Status EncryptChunk(std::span<const char> plain, std::span<char> wire,
                            Frame::Chunk& notice);
  absl::Status DecryptChunk(const Frame::Chunk& notice, std::span<const char> wire,
                            std::span<char> plain);

 private:
  // What one end sends of one kind.
  class Sequence {
   public:
    Sequence(std::string secret, bool encrypts);

    uint64_t next() const { return next_; }
    absl::Status Encrypt(std::span<const char> plain, std::span<char> wire, std::span<char> tag);
    // Whether it is authentic, and no earlier than `next`.
    bool Decrypt(uint64_t number, std::span<const char> tag, std::span<const char> wire,
                 std::span<char> plain);

   private:
    bool Begin(uint64_t number);
    bool Update(std::span<const char> in, char* out);
    bool End();

    std::string secret_;
    bool encrypts_;
    UniqueHandle<EVP_CIPHER_CTX, EVP_CIPHER_CTX_free> context_;
    // Which key the context has.
    std::optional<uint64_t> generation_;
    uint64_t next_ = 0;
  };

  struct Direction {
    Sequence messages;
    Sequence chunks;
  };

  LinkCipher(Direction sent, Direction received)
      : sent_(std::move(sent)), received_(std::move(received)) {}

  Direction sent_;
  Direction received_;
};

}  // namespace encke::transport
