// The encryption of an RDMA link, with AES-256-GCM. Private to this folder.
//
// Messages and chunks each have a secret for each direction, exported from the link's own TLS
// handshake. The nonce is a count of the encryptions under one secret. So a chunk that is sent
// again gets a new nonce, and a link that replaces another gets new secrets.
#pragma once

#include <openssl/evp.h>

#include <atomic>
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

// Decides from a link's two offers. Fails if this end has keys and the other end cannot use them.
absl::StatusOr<bool> MustEncrypt(Frame::Offer::Protection own, Frame::Offer::Protection other);

// Each `wire` may be memory that a NIC reads and writes at any time, so it never holds plaintext,
// and each of its bytes is accessed once. After an error, `plain` holds nothing of use.
class LinkCipher {
 public:
  static constexpr size_t kTagBytes = 16;
  // Each key does this many encryptions, or at most 64 GiB, which is well within GCM's limits.
  static constexpr uint64_t kUsesPerKey = 1 << 16;

  // The TLS handshake must be complete.
  static absl::StatusOr<std::unique_ptr<LinkCipher>> Create(const TlsStream& tls);

  // `wire` is kTagBytes longer than `plain`. Only the very next message decrypts.
  absl::Status EncryptMessage(std::span<const char> plain, std::span<char> wire);
  absl::Status DecryptMessage(std::span<const char> wire, std::span<char> plain);

  // `wire` is as long as `plain`. The chunk's number and tag go in `notice`, which must travel in a
  // message: that is what keeps a chunk from being replayed. A chunk that is not authentic leaves
  // zeros in `plain`. Many threads may call these at once.
  absl::Status EncryptChunk(std::span<const char> plain, std::span<char> wire,
                            Frame::Chunk& notice);
  absl::Status DecryptChunk(const Frame::Chunk& notice, std::span<const char> wire,
                            std::span<char> plain) const;

 private:
  // AES-GCM under one secret, for one thread. No `number` may be encrypted twice under a secret.
  class Gcm {
   public:
    Gcm(std::string secret, bool encrypts);

    absl::Status Encrypt(uint64_t number, std::span<const char> plain, std::span<char> wire,
                         std::span<char> tag);
    // Returns whether the ciphertext is authentic.
    bool Decrypt(uint64_t number, std::span<const char> tag, std::span<const char> wire,
                 std::span<char> plain);

   private:
    bool Begin(uint64_t number);
    bool Update(std::span<const char> in, char* out);
    bool End();

    std::string secret_;
    bool encrypts_;
    UniqueHandle<EVP_CIPHER_CTX, EVP_CIPHER_CTX_free> context_;
    // The key that `context_` holds, as number / kUsesPerKey.
    std::optional<uint64_t> generation_;
  };

  struct Direction {
    Gcm messages;
    std::string chunk_secret;
    uint64_t next_message = 0;
  };

  LinkCipher(Direction sent, Direction received)
      : sent_(std::move(sent)), received_(std::move(received)) {}

  Direction sent_;
  Direction received_;
  std::atomic<uint64_t> next_chunk_ = 0;
};

}  // namespace encke::transport
