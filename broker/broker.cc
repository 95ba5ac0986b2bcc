#include "broker/broker.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/process.h"
#include "base/status.h"
#include "broker/buffer_service.h"
#include "broker/changes.h"
#include "broker/guard.h"
#include "broker/job_service.h"
#include "broker/retention.h"
#include "proto/schema.h"
#include "transport/server.h"
#include "tuplespace/service.h"
#include "tuplespace/sqlite_store.h"

namespace encke::broker {
namespace {

// Forgetting yields to other work after this many jobs.
constexpr int kMaxForgottenPerTurn = 1024;

// What the state folder holds.
struct Storage {
  Fd lock;
  std::unique_ptr<tuplespace::Store> store;
  std::unique_ptr<tuplespace::Space> space;
  std::unique_ptr<transport::DiskStore> buffers;

  static absl::StatusOr<Storage> Open(const std::filesystem::path& folder) {
    Storage storage;
    ENCKE_ASSIGN(storage.lock, LockFolder(folder));
    ENCKE_ASSIGN(storage.store, tuplespace::OpenSqliteStore(folder / "space.db"));
    ENCKE_ASSIGN(storage.space, tuplespace::Space::Open(*storage.store, Now()));
    ENCKE_ASSIGN(storage.buffers, transport::DiskStore::Open(folder / "buffers"));
    return storage;
  }
};

void LogMembership(const tuplespace::Change& change) {
  const v1::Tuple& tuple = *change.tuple;
  if (tuple.type() != schema::kWorker) return;
  if (Written(change)) {
    Log("worker ", tuple.key(),
        schema::Body<v1::Worker>(tuple).leaving() ? " is leaving" : " joined");
  }
  if (Gone(change)) Log("worker ", tuple.key(), " left");
}

class RunningBroker final : public Broker {
 public:
  RunningBroker(Storage storage, const RetentionLimits& limits)
      : storage_(std::move(storage)), retention_(space_, limits) {
    core_.Subscribe([this](const auto& change) { tuple_service_.Observe(change); });
    core_.Subscribe(LogMembership);
    core_.Replay([this](const auto& change) { retention_.Observe(change, now_); });
    core_.Replay([this](const auto& change) { keeper_.Observe(change); });
    loop_.AfterEachTurn([this] { return Turn(); });
  }

  absl::Status Listen(const std::vector<rpc::Address>& addresses) {
    // Buffers are served over TCP only where the broker itself is.
    std::vector<std::string> hosts;
    for (const rpc::Address& address : addresses) {
      if (address.is_tcp()) hosts.push_back(address.host);
    }
    ENCKE_ASSIGN(data_server_, transport::Server::Start(*storage_.buffers, hosts));
    v1::BrokerDescription description;
    description.set_version(ENCKE_VERSION);
    description.set_term(space_.term());
    *description.mutable_store() = data_server_->endpoint();
    v1::Transaction transaction;
    schema::AddPut(transaction, schema::kBroker, schema::kLeaderKey, description);
    core_.Commit(std::move(transaction));
    core_.Settle(Now());

    rpc::Methods methods;
    tuple_service_.AddMethods(methods);
    job_service_.AddMethods(methods);
    buffer_service_.AddMethods(methods);
    ENCKE_ASSIGN(server_, rpc::Server::Start(loop_, addresses, std::move(methods)));
    const auto spell = [](std::string* out, const rpc::Address& one) { *out += one.ToString(); };
    Log("broker in term ", space_.term(), " listening on ",
        absl::StrJoin(server_->addresses(), ",", spell));
    return absl::OkStatus();
  }

  const std::vector<rpc::Address>& addresses() const override { return server_->addresses(); }

  absl::Status Run() override {
    loop_.Post([] {});
    loop_.Run();
    ENCKE_TRY(fatal_);
    return journal_.Flush();
  }

  void Stop() override { loop_.Stop(); }

 private:
  // Follows each burst of messages. Returns when it next wants to run.
  absl::Time Turn() {
    now_ = Now();
    space_.ExpireLeases(now_);
    core_.Settle(now_);
    absl::Time next = Forget();
    absl::Time next_for_tuples;
    do {
      core_.Settle(now_);
      next_for_tuples = tuple_service_.Advance(now_);
    } while (!core_.settled());
    next = std::min({next, next_for_tuples, waiters_.Advance(now_), keeper_.Sweep(now_),
                     core_.matchmaker().NextStep(), space_.NextExpiry()});
    return std::min(next, journal_.Pump(now_));
  }

  absl::Time Forget() {
    for (int count = 0; count < kMaxForgottenPerTurn; ++count) {
      std::optional<v1::Transaction> transaction = retention_.Step(now_);
      if (!transaction) return retention_.NextStep();
      core_.Commit(*std::move(transaction));
      core_.Settle(now_);
    }
    return now_;
  }

  void Fail(const absl::Status& status) {
    fatal_ = status;
    loop_.Stop();
  }

  absl::Time now_ = Now();
  absl::Status fatal_;
  rpc::Loop loop_;
  Storage storage_;
  tuplespace::Space& space_ = *storage_.space;
  tuplespace::Journal journal_{space_, *storage_.store, loop_,
                               [this](const absl::Status& status) { Fail(status); }};
  tuplespace::Service tuple_service_{space_, journal_, GuardPoolTuples};
  Core core_{space_};
  Retention retention_;
  BufferKeeper keeper_{*storage_.buffers, journal_};
  KernelLibrary kernels_{core_, loop_, *storage_.buffers};
  Waiters waiters_{core_, journal_};
  JobService job_service_{{core_, journal_, kernels_, waiters_, *storage_.buffers, keeper_}};
  BufferService buffer_service_{{core_, journal_, waiters_, keeper_}};
  std::unique_ptr<transport::Server> data_server_;
  std::unique_ptr<rpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Broker>> Broker::Start(const Options& options) {
  // Each client and each transfer holds a descriptor.
  AllowManyFiles();
  ENCKE_ASSIGN(Storage storage, Storage::Open(options.state));
  auto broker = std::make_unique<RunningBroker>(std::move(storage), options.retention);
  ENCKE_TRY(broker->Listen(options.listen));
  return broker;
}

}  // namespace encke::broker
