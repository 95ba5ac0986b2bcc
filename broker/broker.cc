// A broker by itself, on SQLite.
#include "broker/broker.h"

#include "base/clock.h"
#include "base/folder_lock.h"
#include "base/process.h"
#include "base/status.h"
#include "broker/api/methods.h"
#include "broker/cluster/cluster_broker.h"
#include "broker/leader/leader.h"
#include "broker/leader/listening.h"
#include "proto/schema.h"
#include "transport/server.h"
#include "tuplespace/sqlite/sqlite_store.h"

namespace encke::broker {
namespace {

class StandaloneBroker final : public Broker {
 public:
  explicit StandaloneBroker(FolderLock lock) : lock_(std::move(lock)) {}

  absl::Status Open(const Options& options) {
    ENCKE_ASSIGN(store_, tuplespace::OpenSqliteStore(options.state / "space.db"));
    ENCKE_ASSIGN(StateFolder folder, StateFolder::Open(options.state, "buffers"));
    // Only memory limits a space in SQLite.
    folder.spill.counts_toward_capacity = false;
    ENCKE_ASSIGN(space_, tuplespace::Space::Open(*store_, Now(), folder.spill));
    buffers_ = folder.buffers;
    buffers_->OnDamage([this](const std::string&) { loop_.Post([this] { UnmarkMissing(); }); });
    authorizer_ = std::make_unique<StoreAuthorizer>(*buffers_, options.policy.limits);
    ENCKE_ASSIGN(data_server_, ServeStore(*buffers_, *authorizer_, options));
    const auto make_blob_store = [this](auto&, auto&) {
      return std::make_unique<BlobStore>(*buffers_);
    };
    leader_ = std::make_unique<Leader>(
        Leader::Parts{loop_, *space_, *store_, make_blob_store, data_server_->endpoint()},
        Leader::Settings{options.retention, options.policy, authorizer_.get(), {}, folder});
    UnmarkMissing();
    loop_.AfterEachTurn([this] {
      const absl::Time next = leader_->Turn();
      if (!leader_->fatal_error().ok()) loop_.Stop();
      return next;
    });

    rpc::Methods methods;
    methods[Method("Cluster")] =
        Unary<v1::ClusterRequest>([this](const StreamPtr& stream, const auto&) {
          Reply<v1::ClusterState>(*stream, State());
        });
    leader_->AddMethods(methods);
    ENCKE_ASSIGN(server_, ServeMethods(loop_, std::move(methods), options));
    LogListening(absl::StrCat("broker in term ", space_->term()), addresses());
    return absl::OkStatus();
  }

  const std::vector<rpc::Address>& addresses() const override { return server_->addresses(); }

  absl::Status Run() override {
    loop_.Run();
    ENCKE_TRY(leader_->fatal_error());
    return leader_->journal().Flush();
  }

  void Stop() override { loop_.Stop(); }

 private:
  // A stored buffer whose file has gone or proved damaged counts as lost, and so is computed again.
  void UnmarkMissing() {
    v1::Template marks;
    marks.set_type(schema::kMirror);
    for (const tuplespace::TuplePtr& mark : space_->Read(marks, SIZE_MAX)) {
      if (buffers_->Find(mark->key())) continue;
      v1::Transaction transaction;
      schema::AddRemove(transaction, schema::kMirror, mark->key());
      space_->Apply(std::move(transaction)).IgnoreError();
    }
  }

  v1::ClusterState State() const {
    v1::ClusterState state;
    state.set_term(space_->term());
    state.set_outage(std::string(leader_->journal().health().message()));
    state.set_space_bytes(space_->bytes());
    state.set_capacity_bytes(space_->capacity_bytes());
    v1::ClusterState::Broker& self = *state.add_brokers();
    self.set_address(addresses().front().ToString());
    self.set_version(ENCKE_VERSION);
    *self.mutable_store() = trust::WithGrants(data_server_->endpoint());
    self.set_leader(true);
    self.set_disk_full(buffers_->IsNearlyFull());
    return state;
  }

  const FolderLock lock_;
  rpc::Loop loop_;
  std::unique_ptr<tuplespace::Store> store_;
  std::unique_ptr<tuplespace::Space> space_;
  std::shared_ptr<storage::DiskStore> buffers_;
  std::unique_ptr<StoreAuthorizer> authorizer_;
  std::unique_ptr<transport::Server> data_server_;
  std::unique_ptr<Leader> leader_;
  std::unique_ptr<rpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Broker>> Broker::Start(const Options& options) {
  // Each client and each transfer holds a descriptor.
  AllowManyFiles();
  ENCKE_ASSIGN(FolderLock lock, FolderLock::Acquire(options.state));
  if (!options.etcd.members.empty()) return StartClusterBroker(options, std::move(lock));
  auto broker = std::make_unique<StandaloneBroker>(std::move(lock));
  ENCKE_TRY(broker->Open(options));
  return broker;
}

}  // namespace encke::broker
