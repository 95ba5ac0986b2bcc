#include "transport/rails/rdma/link_cipher.h"

#include <endian.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/status.h"
#include "base/units.h"
#include "trust/crypto.h"

namespace encke::transport {
namespace {

constexpr size_t kNonceBytes = 12;
// GCM reads ciphertext twice (to cipher and to authenticate), and would miss a remote write between
// the reads. So it works on private copies, small enough to stay in the CPU's cache.
using Scratch = std::array<char, 16 * kKiB>;

absl::Status NotAuthentic(const char* what) {
  return absl::DataLossError(absl::StrCat(
      what, " fails authentication: it was altered, replayed or reordered on the fabric"));
}

}  // namespace

absl::StatusOr<bool> MustEncrypt(Frame::Offer::Protection own, Frame::Offer::Protection other) {
  if (own == Frame::Offer::PROTECTION_UNSPECIFIED) return false;
  if (other != Frame::Offer::ENCRYPTED && other != Frame::Offer::TRUSTED) {
    return absl::FailedPreconditionError("the other end does not encrypt RDMA; upgrade its Encke");
  }
  return own == Frame::Offer::ENCRYPTED || other == Frame::Offer::ENCRYPTED;
}

LinkCipher::Gcm::Gcm(std::string secret, bool encrypts)
    : secret_(std::move(secret)), encrypts_(encrypts), context_(EVP_CIPHER_CTX_new()) {
  if (!context_) throw std::bad_alloc();
}

bool LinkCipher::Gcm::Begin(uint64_t number) {
  if (const uint64_t generation = number / kUsesPerKey; generation_ != generation) {
    generation_.reset();
    const std::string key = trust::Hmac(secret_, absl::StrCat(generation));
    if (EVP_CipherInit_ex(context_.get(), EVP_aes_256_gcm(), nullptr, trust::AsUnsigned(key.data()),
                          nullptr, encrypts_) != 1) {
      return false;
    }
    generation_ = generation;
  }
  std::array<unsigned char, kNonceBytes> nonce{};
  const uint64_t little = htole64(number);
  std::memcpy(nonce.data(), &little, sizeof little);
  return EVP_CipherInit_ex(context_.get(), nullptr, nullptr, nullptr, nonce.data(), encrypts_) == 1;
}

bool LinkCipher::Gcm::Update(std::span<const char> in, char* out) {
  int count = 0;
  return EVP_CipherUpdate(context_.get(), reinterpret_cast<unsigned char*>(out), &count,
                          trust::AsUnsigned(in.data()), static_cast<int>(in.size())) == 1;
}

bool LinkCipher::Gcm::End() {
  // GCM has no padding, so nothing is written here.
  unsigned char unused = 0;
  int count = 0;
  return EVP_CipherFinal_ex(context_.get(), &unused, &count) == 1;
}

absl::Status LinkCipher::Gcm::Encrypt(uint64_t number, std::span<const char> plain,
                                      std::span<char> wire, std::span<char> tag) {
  const auto failure = [] { return absl::InternalError("OpenSSL cannot encrypt with AES-GCM"); };
  if (!Begin(number)) return failure();
  Scratch scratch;
  for (size_t offset = 0; offset < plain.size(); offset += scratch.size()) {
    const size_t count = std::min(scratch.size(), plain.size() - offset);
    if (!Update(plain.subspan(offset, count), scratch.data())) return failure();
    std::memcpy(&wire[offset], scratch.data(), count);
  }
  if (!End() ||
      EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_AEAD_GET_TAG, kTagBytes, tag.data()) != 1) {
    return failure();
  }
  return absl::OkStatus();
}

bool LinkCipher::Gcm::Decrypt(uint64_t number, std::span<const char> tag,
                              std::span<const char> wire, std::span<char> plain) {
  if (tag.size() != kTagBytes || !Begin(number)) return false;
  Scratch scratch;
  for (size_t offset = 0; offset < wire.size(); offset += scratch.size()) {
    const size_t count = std::min(scratch.size(), wire.size() - offset);
    std::memcpy(scratch.data(), &wire[offset], count);
    if (!Update(std::span(scratch).first(count), &plain[offset])) return false;
  }
  std::ranges::copy(tag, scratch.begin());
  return EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_AEAD_SET_TAG, kTagBytes, scratch.data()) ==
             1 &&
         End();
}

absl::StatusOr<std::unique_ptr<LinkCipher>> LinkCipher::Create(const TlsStream& tls) {
  const auto direction = [&](bool sent) -> absl::StatusOr<Direction> {
    const std::string sender = sent == tls.is_caller() ? "caller" : "node";
    ENCKE_ASSIGN(std::string messages, tls.ExportSecret(sender + " messages"));
    ENCKE_ASSIGN(std::string chunks, tls.ExportSecret(sender + " chunks"));
    return Direction{{std::move(messages), sent}, std::move(chunks)};
  };
  ENCKE_ASSIGN(Direction sent, direction(true));
  ENCKE_ASSIGN(Direction received, direction(false));
  return std::unique_ptr<LinkCipher>(new LinkCipher(std::move(sent), std::move(received)));
}

absl::Status LinkCipher::EncryptMessage(std::span<const char> plain, std::span<char> wire) {
  return sent_.messages.Encrypt(sent_.next_message++, plain, wire, wire.last(kTagBytes));
}

absl::Status LinkCipher::DecryptMessage(std::span<const char> wire, std::span<char> plain) {
  if (wire.size() < kTagBytes ||
      !received_.messages.Decrypt(received_.next_message, wire.last(kTagBytes),
                                  wire.first(wire.size() - kTagBytes), plain)) {
    return NotAuthentic("a message");
  }
  ++received_.next_message;
  return absl::OkStatus();
}

absl::Status LinkCipher::EncryptChunk(std::span<const char> plain, std::span<char> wire,
                                      Frame::Chunk& notice) {
  notice.set_number(next_chunk_++);
  notice.mutable_tag()->resize(kTagBytes);
  return Gcm(sent_.chunk_secret, /*encrypts=*/true)
      .Encrypt(notice.number(), plain, wire, *notice.mutable_tag());
}

absl::Status LinkCipher::DecryptChunk(const Frame::Chunk& notice, std::span<const char> wire,
                                      std::span<char> plain) const {
  const bool authentic = Gcm(received_.chunk_secret, /*encrypts=*/false)
                             .Decrypt(notice.number(), notice.tag(), wire, plain);
  if (authentic) return absl::OkStatus();
  std::memset(plain.data(), 0, plain.size());
  return NotAuthentic("a chunk");
}

}  // namespace encke::transport
