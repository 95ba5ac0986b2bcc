#include "broker/broker.h"

#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/folder_lock.h"
#include "base/ids.h"
#include "base/log.h"
#include "base/process.h"
#include "broker/api/methods.h"
#include "broker/cluster/cluster_member.h"
#include "broker/ports.h"
#include "broker/store/tuples.h"
#include "transport/rails/interfaces.h"
#include "transport/server.h"
#include "tuplespace/sqlite/sqlite_store.h"

namespace encke::broker {
namespace {

// Buffers are served over TCP only on the hosts where the broker itself listens on TCP.
absl::StatusOr<std::unique_ptr<transport::Server>> ServeStore(transport::Store& store,
                                                              const StoreAuthorizer& authorizer,
                                                              const Options& options) {
  transport::Listening listening;
  for (const rpc::Address& address : options.listen) {
    if (address.is_tcp()) listening.ips.push_back(HostToBind(address.host));
  }
  listening.port = options.store_port;
  transport::ServerOptions serving{.secret = options.policy.store_secret(),
                                   .no_rdma = options.policy.no_rdma,
                                   .marking = options.marking,
                                   .user_transfers = options.policy.limits.user_transfers};
  if (options.policy.trusted_fabric) {
    Log("--trusted-fabric: this pool's RDMA is not encrypted");
    serving.trusts_fabric = [] { return true; };
  }
  if (options.policy.authority)
    serving.authorizer = std::bind_front(&StoreAuthorizer::Check, &authorizer);
  return transport::Server::Start(store, listening, serving);
}

absl::Status ServeMethods(rpc::Loop& loop, rpc::Methods methods, const Options& options,
                          transport::Server& store, Ports& ports) {
  if (!options.policy.authority) return ports.Serve(loop, std::move(methods), nullptr, store);
  ENCKE_ASSIGN(const auto own, trust::MakeBrokerCertificate(options.policy.authority->keys()));
  const rpc::Tls tls{.certificate = own.certificate, .key = own.key};
  return ports.Serve(loop, std::move(methods), &tls, store);
}

void LogListening(const std::string& who, const std::vector<rpc::Address>& addresses) {
  const auto spell = [](std::string* out, const rpc::Address& one) { *out += one.ToString(); };
  Log(who, " listening on ", absl::StrJoin(addresses, ",", spell));
}

// A broker on SQLite, which is always its pool's leader.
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
    ENCKE_TRY(ports_.Listen(options.listen));
    store_endpoint_ = data_server_->endpoint();
    store_endpoint_.set_relay_address(ports_.relay_address());
    const auto make_blob_store = [this](auto&, auto&) {
      return std::make_unique<BlobStore>(*buffers_);
    };
    leader_ = std::make_unique<Leader>(
        Leader::Parts{loop_, *space_, *store_, make_blob_store, store_endpoint_},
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
    ENCKE_TRY(ServeMethods(loop_, std::move(methods), options, *data_server_, ports_));
    LogListening(absl::StrCat("broker in term ", space_->term()), addresses());
    return absl::OkStatus();
  }

  const std::vector<rpc::Address>& addresses() const override { return ports_.addresses(); }

  absl::Status Run() override {
    loop_.Run();
    ENCKE_TRY(leader_->fatal_error());
    return leader_->journal().Flush();
  }

  void Stop() override { loop_.Stop(); }

 private:
  // A stored buffer whose file has gone or proved damaged counts as lost, and so is computed again.
  void UnmarkMissing() {
    for (const tuplespace::TuplePtr& mark : AllOfType(*space_, schema::kMirror)) {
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
    *self.mutable_store() = trust::WithGrants(store_endpoint_);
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
  v1::Endpoint store_endpoint_;
  std::unique_ptr<Leader> leader_;
  Ports ports_;
};

absl::StatusOr<rpc::Address> AddressToAdvertise(const Options& options,
                                                const std::vector<rpc::Address>& bound) {
  if (options.advertise) return *options.advertise;
  const auto tcp = std::ranges::find_if(bound, &rpc::Address::is_tcp);
  rpc::Address address = tcp == bound.end() ? bound.front() : *tcp;
  if (address.host == "0.0.0.0" || address.host == "::") {
    const auto ip = transport::LocalAddressToward(options.etcd.members.front().address.host);
    ENCKE_TRY(Annotate(ip.status(), "cannot choose an address for --advertise"));
    address.host = *ip;
  }
  return address;
}

// Fills in empty hosts. Those mean the host that a caller dialled, which may be a follower's.
v1::Endpoint WithHost(v1::Endpoint endpoint, const rpc::Address& advertised) {
  if (!advertised.is_tcp()) return endpoint;
  const std::string spelled = advertised.ToString();
  endpoint.set_relay_address(spelled);
  for (auto* addresses : {endpoint.mutable_addresses(), endpoint.mutable_rdma_addresses()}) {
    for (std::string& address : *addresses) {
      if (address.starts_with(':')) address.insert(0, spelled, 0, spelled.rfind(':'));
    }
  }
  return endpoint;
}

// A broker on etcd.
class ClusterBroker final : public Broker {
 public:
  ClusterBroker(const Options& options, FolderLock lock, const StateFolder& folder)
      : lock_(std::move(lock)),
        disk_(folder.buffers),
        store_(*disk_, loop_, options.policy.no_rdma, options.policy.trusted_fabric),
        authorizer_(*disk_, options.policy.limits),
        member_(loop_, options.etcd, store_,
                {options.retention, options.policy, &authorizer_, {}, folder}) {}
  ~ClusterBroker() override { store_.Interrupt(); }

  absl::Status Listen(const Options& options) {
    ENCKE_ASSIGN(data_server_, ServeStore(mirror_store_, authorizer_, options));
    ENCKE_TRY(ports_.Listen(options.listen));
    rpc::Methods methods;
    member_.AddMethods(methods);
    ENCKE_TRY(ServeMethods(loop_, std::move(methods), options, *data_server_, ports_));
    ENCKE_ASSIGN(const rpc::Address advertised, AddressToAdvertise(options, addresses()));
    v1::ClusterState::Broker self;
    self.set_address(advertised.ToString());
    self.set_version(ENCKE_VERSION);
    *self.mutable_store() = WithHost(data_server_->endpoint(), advertised);
    member_.SetIdentity(std::move(self));
    loop_.AfterEachTurn([this] {
      const absl::Time next = member_.Turn();
      if (!member_.fatal_error().ok()) loop_.Stop();
      return next;
    });
    LogListening("broker of pool " + options.etcd.pool, addresses());
    return absl::OkStatus();
  }

  const std::vector<rpc::Address>& addresses() const override { return ports_.addresses(); }

  absl::Status Run() override {
    loop_.Run();
    return member_.Shutdown();
  }

  void Stop() override { loop_.Stop(); }

 private:
  const FolderLock lock_;
  rpc::Loop loop_;
  const std::shared_ptr<storage::DiskStore> disk_;
  ClusterStore store_;
  StoreAuthorizer authorizer_;
  storage::MirrorStore mirror_store_{*disk_, store_};
  std::unique_ptr<transport::Server> data_server_;
  ClusterMember member_;
  Ports ports_;
};

absl::StatusOr<std::unique_ptr<Broker>> StartClusterBroker(const Options& options,
                                                           FolderLock lock) {
  ENCKE_TRY(CheckName("the --pool", options.etcd.pool));
  if (std::error_code error; std::filesystem::exists(options.state / "space.db", error)) {
    Log("the SQLite pool in ", options.state.string(), " is left as it is; `encke backup` and ",
        "`encke restore` carry its jobs to etcd");
  }
  ENCKE_ASSIGN(const StateFolder folder,
               StateFolder::Open(options.state, "pool-" + options.etcd.pool));
  auto broker = std::make_unique<ClusterBroker>(options, std::move(lock), folder);
  ENCKE_TRY(broker->Listen(options));
  return broker;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Broker>> Broker::Start(const Options& options) {
  // Each client and each transfer holds a descriptor, and RDMA locks memory.
  RaiseSoftLimits();
  ENCKE_ASSIGN(FolderLock lock, FolderLock::Acquire(options.state));
  if (!options.etcd.members.empty()) return StartClusterBroker(options, std::move(lock));
  auto broker = std::make_unique<StandaloneBroker>(std::move(lock));
  ENCKE_TRY(broker->Open(options));
  return broker;
}

}  // namespace encke::broker
