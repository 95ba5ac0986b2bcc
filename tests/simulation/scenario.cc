#include "tests/simulation/scenario.h"

#include "base/files.h"
#include "broker/cluster/cluster_member.h"
#include "kernels/read.h"
#include "proto/schema.h"
#include "tests/simulation/users.h"
#include "tests/simulation/workers.h"
#include "tests/support/support.h"

namespace encke::simulation {
namespace {

using testing::Must;

constexpr absl::Duration kFaultPhase = absl::Seconds(15);
constexpr absl::Duration kLongestFault = absl::Seconds(7);
constexpr absl::Duration kTimeToFinish = absl::Seconds(90);

// The real files and the real reading that all runs share. No simulated job has a large buffer.
struct Fixtures {
  v1::Reading reading = Must(kernels::Read(SimulatedKernel()));
  TemporaryFolder folder = Must(TemporaryFolder::Create());
  std::unique_ptr<storage::DiskStore> disk = Must(storage::DiskStore::Open(folder.path()));
};

rpc::Address AddressOf(const std::string& host) { return {.host = host, .port = 1}; }

class EtcdMember final : public Program {
 public:
  EtcdMember(const std::string& host, FakeEtcd& etcd)
      : server_(Must(rpc::Server::Start(loop_, {AddressOf(host)}, etcd.Methods()))) {}

 private:
  rpc::Loop loop_;
  std::unique_ptr<rpc::Server> server_;
};

class SimulatedBroker final : public Program {
 public:
  SimulatedBroker(const std::string& host, const etcd::Options& etcd, const Fixtures& fixtures)
      : store_(*fixtures.disk, loop_),
        member_(loop_, etcd, store_,
                {.read_kernel = [&](const auto&) { return fixtures.reading; },
                 .make_pool_id = [] { return "simulated"; },
                 .defer_fits = false}) {
    rpc::Methods methods;
    member_.AddMethods(methods);
    server_ = Must(rpc::Server::Start(loop_, {AddressOf(host)}, std::move(methods)));
    v1::ClusterState::Broker self;
    self.set_address(AddressOf(host).ToString());
    member_.SetIdentity(self);
    loop_.AfterEachTurn([this] {
      const absl::Time next = member_.Turn();
      world().Require(member_.fatal_error().ok(), member_.fatal_error().message());
      return next;
    });
  }
  // The server stops first, since a broker that crashes tells its callers nothing.
  ~SimulatedBroker() override { server_.reset(); }

 private:
  rpc::Loop loop_;
  broker::ClusterStore store_;
  broker::ClusterMember member_;
  std::unique_ptr<rpc::Server> server_;
};

class Scenario {
 public:
  Scenario(uint64_t seed, const Fixtures& fixtures, const Network::InjectedBug& injected_bug)
      : world_(seed) {
    network_.injected_bug = injected_bug;
    // Small parts make most batches take several, and keep the log's cleaner busy.
    etcd_options_.part_bytes = world_.OneIn(2) ? 1024 : 16384;
    for (int i = 0; i < 3; ++i) {
      const std::string host = absl::StrCat("etcd", i);
      etcd_options_.members.push_back({AddressOf(host)});
      hosts_[host].start = [=, this] { return std::make_unique<EtcdMember>(host, etcd_); };
    }
    for (size_t i = 2 + world_.Below(2); i > 0; --i) {
      const std::string host = absl::StrCat("broker", i);
      brokers_.push_back(AddressOf(host));
      hosts_[host].start = [=, this, &fixtures] {
        return std::make_unique<SimulatedBroker>(host, etcd_options_, fixtures);
      };
    }
    const size_t workers = 2 + world_.Below(2);
    for (size_t i = 0; i < workers; ++i) {
      const std::string host = absl::StrCat("w", i);
      hosts_[host].start = [=, this] {
        return std::make_unique<SimulatedWorker>(host, brokers_, faults_over_);
      };
    }
    for (const auto& [name, host] : hosts_) Start(name);
    world_.RunAs(users_process_, [&] { users_.emplace(auditor_, brokers_, workers); });
  }

  ~Scenario() {
    users_.reset();
    for (const auto& [name, host] : hosts_) Crash(name);
  }

  Outcome Run() {
    network_.SetUnreliability(std::array{0, 1000, 150}[world_.Below(3)]);
    for (int i = 0; i < 50; ++i) {
      world_.Schedule(users_process_, After(world_.UpTo(kFaultPhase)),
                      [this] { users_->RandomAction(); });
    }
    for (size_t i = 2 + world_.Below(10); i > 0; --i) {
      world_.Schedule(world_.UpTo(kFaultPhase), [this] { InjectFault(); });
    }
    world_.RunFor(kFaultPhase);
    faults_over_ = true;
    network_.SetUnreliability(0);
    const absl::Time deadline = After(kTimeToFinish);
    while (world_.violation().empty() && !users_->done()) {
      world_.Require(Now() < deadline, "work has not ended, long after the last fault");
      world_.RunFor(absl::Milliseconds(250));
    }
    users_->CheckTuples();
    v1::Template pattern;
    pattern.set_type(schema::kRequest);
    world_.Require(auditor_.space().Read(pattern, 1).empty(), "a request remains");
    return {world_.violation(), world_.trace(),         world_.digest(),
            auditor_.term(),    users_->acknowledged(), users_->taken()};
  }

 private:
  struct Host {
    std::function<std::unique_ptr<Program>()> start;
    Process* process = nullptr;
    std::unique_ptr<Program> program;
  };

  void Start(const std::string& name) {
    Host& host = hosts_.at(name);
    if (host.program) return;
    host.process = &world_.Spawn(name);
    world_.RunAs(*host.process, [&] { host.program = host.start(); });
  }

  void Crash(const std::string& name) {
    Host& host = hosts_.at(name);
    host.process->dead = true;
    host.process->paused_since.reset();
    world_.RunAs(*host.process, [&] { host.program.reset(); });
  }

  // Picks a broker at least half of the time.
  std::string AnyHost() {
    if (world_.OneIn(2)) return brokers_[world_.Below(brokers_.size())].host;
    return std::next(hosts_.begin(), world_.Below(hosts_.size()))->first;
  }

  void CutOff(const std::string& host, const std::string& prefix, absl::Duration duration) {
    for (const auto& [other, unused] : hosts_) {
      if (!other.starts_with(prefix) || other == host) continue;
      network_.Cut(host, other);
      world_.Schedule(duration, [this, host, other = other] { network_.Heal(host, other); });
    }
  }

  void InjectFault() {
    const absl::Duration duration = world_.UpTo(kLongestFault);
    const std::string host = AnyHost();
    Process& process = *hosts_.at(host).process;
    const auto note = [&](const std::string& fault) {
      world_.Note(absl::StrCat(fault, " for ", absl::FormatDuration(duration)));
    };
    const size_t roll = world_.Below(12);
    if (roll < 4) {
      note(host + " is dead");
      Crash(host);
      world_.Schedule(duration, [this, host] { Start(host); });
    } else if (roll < 7) {
      note(host + " is paused");
      if (!process.dead) world_.Pause(process);
      world_.Schedule(duration, [this, &process] { world_.Resume(process); });
    } else if (roll < 10) {
      const std::string from = std::array<std::string, 3>{"", "etcd", AnyHost()}[roll - 7];
      note(absl::StrCat(host, " is cut off from ", from, "*"));
      CutOff(host, from, duration);
    } else if (roll == 10) {
      note("etcd has no quorum");
      etcd_.SetQuorum(false);
      world_.Schedule(duration, [this] { etcd_.SetQuorum(true); });
    } else {
      note("etcd is full");
      etcd_.SetFull(true);
      world_.Schedule(duration, [this] { etcd_.SetFull(false); });
    }
  }

  World world_;
  Network network_;
  Auditor auditor_;
  FakeEtcd etcd_{[this](const FakeEtcd::Entries& entries) { auditor_.Observe(entries); }};
  etcd::Options etcd_options_;
  std::vector<rpc::Address> brokers_;
  std::map<std::string, Host> hosts_;
  Process& users_process_ = world_.Spawn("users");
  std::optional<Users> users_;
  bool faults_over_ = false;
};

}  // namespace

Outcome Simulate(uint64_t seed, const Network::InjectedBug& injected_bug) {
  static const Fixtures fixtures;
  return Scenario(seed, fixtures, injected_bug).Run();
}

}  // namespace encke::simulation
