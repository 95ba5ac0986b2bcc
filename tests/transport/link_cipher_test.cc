// The encryption of RDMA links, with keys from real TLS handshakes and without a fabric.
#include "transport/rails/rdma/link_cipher.h"

#include <set>

#include "tests/support/support.h"
#include "tests/transport/noise.h"
#include "tests/transport/null_rail.h"
#include "transport/checksum.h"

namespace encke::transport {
namespace {

using testing::FailsWith;
using testing::Must;

constexpr char kRefused[] = "fails authentication";

struct SentChunk {
  Frame::Chunk notice;
  std::string wire;
};

std::string Send(LinkCipher& from, const std::string& message) {
  std::string wire(message.size() + LinkCipher::kTagBytes, '\0');
  Must(from.EncryptMessage(message, wire));
  return wire;
}

absl::StatusOr<std::string> Receive(LinkCipher& at, const std::string& wire) {
  std::string message(wire.size(), '\0');
  ENCKE_TRY(at.DecryptMessage(wire, message));
  return message.substr(0, wire.size() - LinkCipher::kTagBytes);
}

SentChunk SendChunk(LinkCipher& from, const std::string& bytes) {
  SentChunk sent{.wire = std::string(bytes.size(), '\0')};
  Must(from.EncryptChunk(bytes, sent.wire, sent.notice));
  return sent;
}

absl::StatusOr<std::string> ReceiveChunk(LinkCipher& at, const SentChunk& sent) {
  std::string bytes(sent.wire.size(), '\0');
  ENCKE_TRY(at.DecryptChunk(sent.notice, sent.wire, bytes));
  return bytes;
}

class Cipher : public ::testing::Test {
 protected:
  const CipherPair link_ = MakeCipherPair();
  LinkCipher& caller_ = *link_.caller;
  LinkCipher& node_ = *link_.node;
};

TEST_F(Cipher, CarriesEverySizeBothWays) {
  for (const uint64_t size : {uint64_t{0}, uint64_t{1}, 16 * kKiB, 16 * kKiB + 1, kBlockBytes}) {
    const std::string bytes = Noise(size);
    for (const auto& [from, to] : {std::pair(&caller_, &node_), std::pair(&node_, &caller_)}) {
      EXPECT_TRUE(Must(Receive(*to, Send(*from, bytes))) == bytes) << size;
      EXPECT_TRUE(Must(ReceiveChunk(*to, SendChunk(*from, bytes))) == bytes) << size;
    }
  }
}

// The ciphertext of zeros is the key stream itself, so a repeated key and nonce would show.
TEST_F(Cipher, NoKeyStreamIsUsedTwiceByARetryADirectionOrAnotherLink) {
  const std::string zeros(64, '\0');
  const CipherPair redialled = MakeCipherPair();
  std::set<std::string> seen = {zeros.substr(0, 16)};
  for (LinkCipher* end : {&caller_, &node_, redialled.caller.get(), redialled.node.get()}) {
    for (int retry = 0; retry < 3; ++retry) {
      for (const std::string& wire : {Send(*end, zeros), SendChunk(*end, zeros).wire}) {
        for (size_t at = 0; at < zeros.size(); at += 16) {
          EXPECT_TRUE(seen.insert(wire.substr(at, 16)).second);
        }
      }
    }
  }
}

TEST_F(Cipher, RefusesAMessageWithAnyBitChangedOrAnyOtherLength) {
  const std::string wire = Send(caller_, "a grant");
  for (size_t bit = 0; bit < 8 * wire.size(); ++bit) {
    std::string altered = wire;
    altered[bit / 8] = static_cast<char>(altered[bit / 8] ^ (1 << bit % 8));
    EXPECT_TRUE(FailsWith(Receive(node_, altered), kRefused)) << bit;
  }
  for (size_t size = 0; size < wire.size(); ++size) {
    EXPECT_TRUE(FailsWith(Receive(node_, wire.substr(0, size)), kRefused)) << size;
  }
  EXPECT_TRUE(FailsWith(Receive(node_, wire + "x"), kRefused));
  EXPECT_EQ(Must(Receive(node_, wire)), "a grant");
}

TEST_F(Cipher, RefusesAMessageThatIsReplayedOrOutOfOrder) {
  const std::string first = Send(caller_, "first");
  const std::string second = Send(caller_, "second");
  EXPECT_TRUE(FailsWith(Receive(node_, second), kRefused));
  EXPECT_EQ(Must(Receive(node_, first)), "first");
  EXPECT_TRUE(FailsWith(Receive(node_, first), kRefused));
  EXPECT_EQ(Must(Receive(node_, second)), "second");
}

TEST_F(Cipher, RefusesAnAlteredChunkOrNotice) {
  const std::string bytes = Noise(40 * kKiB);
  const SentChunk sent = SendChunk(node_, bytes);
  const std::vector<std::function<void(SentChunk&)>> changes = {
      [](SentChunk& chunk) { chunk.wire.front() ^= 1; },
      [](SentChunk& chunk) { chunk.wire.back() ^= 1; },
      [](SentChunk& chunk) { chunk.wire.pop_back(); },
      [](SentChunk& chunk) { chunk.notice.mutable_tag()->front() ^= 1; },
      [](SentChunk& chunk) { chunk.notice.mutable_tag()->pop_back(); },
      [](SentChunk& chunk) { chunk.notice.clear_tag(); },
      [](SentChunk& chunk) { chunk.notice.set_number(1); },
      [](SentChunk& chunk) { chunk.notice.set_number(LinkCipher::kUsesPerKey); },
      [&](SentChunk& chunk) { chunk.wire = bytes; }};
  for (const auto& change : changes) {
    SentChunk altered = sent;
    change(altered);
    std::string plain(altered.wire.size(), 'x');
    EXPECT_TRUE(FailsWith(caller_.DecryptChunk(altered.notice, altered.wire, plain), kRefused));
    EXPECT_TRUE(plain == std::string(plain.size(), '\0'));
  }
  EXPECT_TRUE(Must(ReceiveChunk(caller_, sent)) == bytes);
}

TEST_F(Cipher, AChunkDecryptsOnlyWithItsOwnNoticeAndInAnyOrder) {
  const SentChunk first = SendChunk(node_, "chunk 1");
  const SentChunk second = SendChunk(node_, "chunk 2");
  EXPECT_TRUE(FailsWith(ReceiveChunk(caller_, {second.notice, first.wire}), kRefused))
      << "a slot still held an earlier chunk";
  EXPECT_EQ(Must(ReceiveChunk(caller_, second)), "chunk 2");
  EXPECT_EQ(Must(ReceiveChunk(caller_, first)), "chunk 1");
}

TEST_F(Cipher, RefusesWhatWasForAnotherDirectionLinkOrPurpose) {
  const CipherPair other = MakeCipherPair();
  const std::string message = Send(caller_, "data");
  const SentChunk chunk = SendChunk(caller_, "data");
  for (LinkCipher* wrong_end : {&caller_, other.node.get()}) {
    EXPECT_TRUE(FailsWith(Receive(*wrong_end, message), kRefused));
    EXPECT_TRUE(FailsWith(ReceiveChunk(*wrong_end, chunk), kRefused));
  }
  EXPECT_TRUE(FailsWith(Receive(node_, chunk.wire + chunk.notice.tag()), kRefused));
}

TEST_F(Cipher, BothEndsMoveOnToANewKeyTogether) {
  for (uint64_t count = 0; count < LinkCipher::kUsesPerKey + 2; ++count) {
    ASSERT_EQ(Must(Receive(node_, Send(caller_, "beat"))), "beat");
  }
}

TEST(Keys, ThereAreNoneBeforeTheHandshake) {
  EXPECT_FALSE(LinkCipher::Create(TlsStream(Must(TlsContext::ForNode()), -1)).ok());
}

TEST(Offers, NeitherEndCanTurnEncryptionOffAlone) {
  using Offer = Frame::Offer;
  EXPECT_TRUE(Must(MustEncrypt(Offer::ENCRYPTED, Offer::ENCRYPTED)));
  EXPECT_TRUE(Must(MustEncrypt(Offer::ENCRYPTED, Offer::TRUSTED)));
  EXPECT_TRUE(Must(MustEncrypt(Offer::TRUSTED, Offer::ENCRYPTED)));
  EXPECT_FALSE(Must(MustEncrypt(Offer::TRUSTED, Offer::TRUSTED)));
  EXPECT_FALSE(Must(MustEncrypt(Offer::PROTECTION_UNSPECIFIED, Offer::PROTECTION_UNSPECIFIED)));
  for (const Offer::Protection own : {Offer::ENCRYPTED, Offer::TRUSTED}) {
    EXPECT_TRUE(FailsWith(MustEncrypt(own, Offer::PROTECTION_UNSPECIFIED), "upgrade"));
  }
}

}  // namespace
}  // namespace encke::transport
