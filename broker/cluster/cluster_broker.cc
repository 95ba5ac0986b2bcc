#include "broker/cluster/cluster_broker.h"

#include "base/ids.h"
#include "base/log.h"
#include "base/status.h"
#include "broker/cluster/cluster_member.h"
#include "broker/leader/listening.h"
#include "transport/rails/sockets.h"
#include "transport/server.h"

namespace encke::broker {
namespace {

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

// An empty host stands for the one that a caller has dialled, and that may be a follower's.
v1::Endpoint WithHost(v1::Endpoint endpoint, const rpc::Address& advertised) {
  if (!advertised.is_tcp()) return endpoint;
  const std::string spelled = advertised.ToString();
  for (auto* addresses : {endpoint.mutable_addresses(), endpoint.mutable_rdma_addresses()}) {
    for (std::string& address : *addresses) {
      if (address.starts_with(':')) address.insert(0, spelled, 0, spelled.rfind(':'));
    }
  }
  return endpoint;
}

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
    rpc::Methods methods;
    member_.AddMethods(methods);
    ENCKE_ASSIGN(server_, ServeMethods(loop_, std::move(methods), options));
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

  const std::vector<rpc::Address>& addresses() const override { return server_->addresses(); }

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
  std::unique_ptr<rpc::Server> server_;
};

}  // namespace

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

}  // namespace encke::broker
