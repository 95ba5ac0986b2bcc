#include "tests/tuplespace/stores.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <list>

#include "absl/strings/str_join.h"
#include "base/ids.h"
#include "bench/daemon.h"
#include "tests/support/support.h"
#include "tuplespace/etcd/presence.h"
#include "tuplespace/sqlite/sqlite_store.h"

namespace encke::tuplespace {
namespace {

using testing::Must;

// Reserves a port while `holder` is open: etcd may listen there, but no other test is given it.
std::string ReserveUrl(Fd& holder) {
  holder = Fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  EXPECT_EQ(setsockopt(holder.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), 0);
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  EXPECT_EQ(bind(holder.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
  getsockname(holder.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return absl::StrCat("http://127.0.0.1:", ntohs(address.sin_port));
}

struct LocalEtcd {
  LocalEtcd() {
    std::array<std::string, 6> urls;
    std::ranges::transform(ports, urls.begin(), ReserveUrl);
    const std::string peers = absl::StrCat("m0=", urls[3], ",m1=", urls[4], ",m2=", urls[5]);
    for (int i = 0; i < 3; ++i) {
      const std::filesystem::path data = folder.path() / absl::StrCat("m", i);
      daemons.push_back(Must(bench::Daemon::Start(
          {"etcd",
           {"--name", data.filename(), "--data-dir", data, "--listen-client-urls", urls[i],
            "--advertise-client-urls", urls[i], "--listen-peer-urls", urls[3 + i],
            "--initial-advertise-peer-urls", urls[3 + i], "--initial-cluster", peers}},
          data.string() + ".log")));
    }
    members = Must(etcd::ParseMembers(absl::StrJoin(urls.begin(), urls.begin() + 3, ","), {}));
    etcd::Client client(members);
    Must(daemons.front().Await("a quorum",
                               [&] { return client.Transact({}, absl::Seconds(2)).ok(); }));
  }

  bench::ScratchFolder folder = Must(bench::ScratchFolder::Create());
  std::array<Fd, 6> ports;
  std::list<bench::Daemon> daemons;
  std::vector<etcd::Member> members;
};

class EtcdStore final : public Store {
 public:
  explicit EtcdStore(etcd::Options options) : options_(std::move(options)) {}

  absl::StatusOr<Position> BeginTerm(const Visitor& visit) override {
    log_ = std::make_unique<etcd::SpaceLog>(options_);
    Position position;
    for (const Write& write : TakeOver(options_, *log_, position)) {
      if (write.value) ENCKE_TRY(visit(write.key, write.value->Encode()));
    }
    return position;
  }

  absl::Status Commit(const Batch& batch) override { return log_->Commit(batch); }

 private:
  const etcd::Options options_;
  std::unique_ptr<etcd::SpaceLog> log_;
};

}  // namespace

std::unique_ptr<Store> OpenTestStore(const std::filesystem::path& path) {
  const char* store = std::getenv("ENCKE_TEST_STORE");
  if (store == nullptr || store != std::string("etcd")) return Must(OpenSqliteStore(path));
  return std::make_unique<EtcdStore>(EtcdPool(Digest(path.string())));
}

etcd::Options EtcdPool(const std::string& name) {
  static const LocalEtcd etcd;
  return {etcd.members, name};
}

std::vector<Write> TakeOver(const etcd::Options& options, etcd::SpaceLog& log, Position& position) {
  etcd::SpaceLog::Update update = Must(log.CatchUp());
  if (update.roster.leader) etcd::RevokeLease(options, update.roster.leader->lease);
  etcd_api::LeaseReply lease;
  Must(etcd::Client(options.members)
           .Call("Lease.LeaseGrant", testing::Proto<etcd_api::Grant>("ttl_seconds: 600"), lease,
                 absl::Minutes(1)));
  const std::optional<Position> won = Must(log.Claim(lease.id(), "test"));
  EXPECT_TRUE(won.has_value());
  position = won.value_or(Position());
  return std::move(update.writes);
}

}  // namespace encke::tuplespace
