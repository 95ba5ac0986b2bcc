#include "trust/grants.h"

#include "base/files.h"
#include "storage/disk_store.h"
#include "tests/support/support.h"
#include "transport/peer.h"
#include "transport/server.h"
#include "trust/crypto.h"

namespace encke::transport {
namespace {

class Granted : public ::testing::TestWithParam<Rail> {
 protected:
  void SetUp() override {
    const char* ip = GetParam() == Rail::kRdma ? std::getenv("ENCKE_TEST_RDMA_IP") : "127.0.0.1";
    if (ip == nullptr) GTEST_SKIP() << "./dev test --all runs this in a guest with an RDMA device";
    ip_ = ip;
    server_ =
        testing::Must(Server::Start(*store_, {.ips = {ip_}}, {.secret = trust::RandomSecret()}));
    testing::Must(Connect(server_->endpoint()).Put("ann-x", std::span<const char>(bytes_)));
  }

  static PeerOptions Options() {
    return {.tcp_only = GetParam() == Rail::kTcp, .rdma_only = GetParam() == Rail::kRdma};
  }
  static Peer Connect(const v1::Endpoint& node) {
    return testing::Must(Peer::Connect(node, Options()));
  }
  v1::Endpoint With(const trust::GrantSpec& terms) const {
    return trust::WithGrants(server_->endpoint(), {terms});
  }

  absl::Status Get(const v1::Endpoint& node, const std::string& name) const {
    std::string got(bytes_.size(), '\0');
    absl::Status status = Connect(node).Get(name, std::span<char>(got), "");
    EXPECT_TRUE(got == (status.ok() ? bytes_ : std::string(bytes_.size(), '\0')));
    return status;
  }

  std::string ip_;
  // Several chunks, and many TLS records, with a ragged end.
  const std::string bytes_ = std::string(2'500'001, 'a');
  const TemporaryFolder folder_ = testing::Must(TemporaryFolder::Create());
  const std::unique_ptr<storage::DiskStore> store_ =
      testing::Must(storage::DiskStore::Open(folder_.path()));
  std::unique_ptr<Server> server_;
};

TEST_P(Granted, ABufferMovesOnlyAsAGrantForItAllows) {
  const v1::Endpoint reader = With({.buffer = "ann-x", .get = true});
  EXPECT_EQ(reader.secret(), "");
  testing::Must(Get(reader, "ann-x"));
  testing::Must(Get(With({.buffer = "ann-", .prefix = true, .get = true}), "ann-x"));

  v1::Endpoint renamed = With({.buffer = "bob-y", .get = true});
  renamed.mutable_grants(0)->set_buffer("ann-x");
  v1::Endpoint widened = With({.buffer = "ann-x", .put = true});
  widened.mutable_grants(0)->set_get(true);
  v1::Endpoint foreign = trust::WithGrants(server_->endpoint());
  foreign.set_secret(trust::RandomSecret());
  for (const v1::Endpoint& node :
       {trust::WithGrants(server_->endpoint()), With({.buffer = "ann-", .get = true}),
        With({.buffer = "bob-", .prefix = true, .get = true}), renamed, widened, foreign}) {
    EXPECT_TRUE(absl::IsPermissionDenied(Get(node, "ann-x"))) << node.DebugString();
  }
  Peer peer = Connect(reader);
  EXPECT_TRUE(absl::IsPermissionDenied(peer.Release("ann-x")));
  EXPECT_TRUE(absl::IsPermissionDenied(peer.Put("ann-x", std::span<const char>()).status()));
  peer.UseGrants(With({.prefix = true, .put = true}));
  EXPECT_TRUE(absl::IsPermissionDenied(peer.Put("mirror:y", std::span<const char>()).status()));
  EXPECT_EQ(store_->TotalsUnder("ann-").bytes, bytes_.size());
}

TEST_P(Granted, ANodeIsKnownByItsCertificate) {
  if (GetParam() == Rail::kSharedMemory) GTEST_SKIP() << "shared memory has no certificate";
  v1::Endpoint node = server_->endpoint();
  node.set_certificate_hash(trust::Sha256("another"));
  EXPECT_TRUE(testing::FailsWith(Peer::Connect(node, Options()), "another node answers"));
  node.clear_certificate_hash();
  EXPECT_FALSE(Peer::Connect(node, Options()).ok()) << "it speaks only TLS";
}

TEST_P(Granted, EitherEndCanTurnRdmaOff) {
  if (GetParam() != Rail::kRdma) GTEST_SKIP() << "this rail is not RDMA";
  EXPECT_GT(server_->endpoint().rdma_addresses_size(), 0);
  EXPECT_EQ(testing::Must(Server::Start(*store_, {.ips = {ip_}}, {.no_rdma = true}))
                ->endpoint()
                .rdma_addresses_size(),
            0);
  v1::Endpoint far = server_->endpoint();
  far.clear_local_socket();
  Peer peer = testing::Must(Peer::Connect(far, {.no_rdma = true}));
  testing::Must(peer.Put("ann-y", std::span<const char>(bytes_)));
  EXPECT_EQ(peer.rail(), Rail::kTcp);
}

std::string RailOf(const ::testing::TestParamInfo<Rail>& info) {
  return std::array{"SharedMemory", "Rdma", "Tcp"}[static_cast<int>(info.param)];
}

INSTANTIATE_TEST_SUITE_P(, Granted, ::testing::Values(Rail::kSharedMemory, Rail::kRdma, Rail::kTcp),
                         RailOf);

}  // namespace
}  // namespace encke::transport
