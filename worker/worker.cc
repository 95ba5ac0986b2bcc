#include "worker/worker.h"

#include <unistd.h>

#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/folder_lock.h"
#include "base/host_memory.h"
#include "base/ids.h"
#include "base/log.h"
#include "base/process.h"
#include "base/status.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "proto/names.h"
#include "transport/check/samples.h"
#include "transport/check/trials.h"
#include "transport/paths.h"
#include "transport/relay_listener.h"
#include "transport/server.h"
#include "trust/crypto.h"
#include "worker/buffers/data_addresses.h"
#include "worker/buffers/drain_monitor.h"
#include "worker/buffers/mirror_collector.h"
#include "worker/buffers/moves.h"
#include "worker/contexts/context_server.h"
#include "worker/control/membership.h"
#include "worker/devices/device_scanner.h"
#include "worker/run/device_registry.h"

namespace encke::worker {
namespace {

constexpr absl::Duration kSweepEvery = absl::Seconds(5);
// A prefetch is recalled just before its job is assigned, so its inputs are kept for this long.
constexpr absl::Duration kPrefetchGrace = absl::Milliseconds(250);
constexpr size_t kMaxMoveThreads = 8;

absl::Status CheckOptions(const Options& options) {
  ENCKE_TRY(CheckName("a worker's name", options.name));
  if (options.brokers.empty()) return Invalid("a worker needs a broker's address");
  if (options.lease < absl::Milliseconds(500) || options.lease > absl::Hours(1)) {
    return Invalid("--lease must be between 500ms and 1h");
  }
  for (const auto& [key, value] : options.labels) {
    ENCKE_TRY(CheckName("a label's name", key));
    if (schema::IsSelectorKey(absl::AsciiStrToLower(key))) {
      return Invalid("a label cannot be named ", key,
                     ", which selectors use for the device itself");
    }
    if (value.size() > 256 || Printable(value) != value ||
        value.find_first_of(",|\n") != std::string::npos) {
      return Invalid("the value of label ", key,
                     " must be at most 256 bytes of text with no , or |");
    }
  }
  return absl::OkStatus();
}

uint64_t BufferBudget(const Options& options) {
  return options.buffer_budget_bytes.value_or(UsableMemoryBytes() / 4 * 3);
}

// Each buffer holds a descriptor and a mapping, and the process needs both for other things too.
size_t MaxIdleBuffers() { return std::min<size_t>(sysconf(_SC_OPEN_MAX) / 4, 16384); }

// Carries out this worker's part in a check of the rails.
v1::Report RunRailCheck(const TaskContext& context, bool advertises, Task& task) {
  const v1::RailErrand& check = std::get<v1::RailCheckAssignment>(task.assignment).errand();
  transport::PeerOptions options = context.CurrentPeerOptions();
  options.timeout = absl::Seconds(check.patience_seconds());
  v1::Report report;
  v1::RailFindings& findings = *report.mutable_rail_findings();
  if (!check.has_node()) {
    v1::RailSurvey& survey = *findings.add_surveys() =
        transport::SurveyHost(context.endpoint, options);
    for (auto& address : *survey.mutable_addresses()) {
      address.set_advertised(advertises && address.interface().empty());
    }
    return report;
  }
  for (v1::RailTrial& trial :
       transport::TryRails(check.node(), options, task.recall().get_token())) {
    *findings.add_trials() = std::move(trial);
  }
  return report;
}

class RunningWorker final : public Worker {
 public:
  RunningWorker(Options options, Confinement confinement, FolderLock lock)
      : options_(std::move(options)), confinement_(std::move(confinement)), lock_(std::move(lock)) {
    memory_.OnChange([this] { notifier_.Notify(); });
  }

  absl::Status Open() {
    v1::Worker self;
    ENCKE_ASSIGN(*self.mutable_identity(), LoadIdentity(options_.state));
    ENCKE_TRY(model_store_.Load());
    ENCKE_ASSIGN(listening_, DataAddresses(options_));
    ENCKE_TRY(OpenDataPath());
    self.set_buffer_budget_bytes(BufferBudget(options_));
    registry_.emplace(options_, BufferBudget(options_),
                      DeviceServices{publisher_, model_store_, calibrator_, *context_,
                                     prefetcher_.emplace(*context_), options_.state / "cache",
                                     options_.gpu_direct});
    ENCKE_TRY(contexts_.emplace(*registry_, *transfers_, options_.limits).Listen(*data_server_));
    const auto discard = [this](const v1::Tuple& tuple, const v1::DiscardAssignment& names) {
      copies_->Discard(tuple, names, [this](const auto& freed) { registry_->Forget(freed); });
    };
    membership_ = std::make_unique<Membership>(
        options_, std::move(self),
        Membership::Parts{
            .loop = loop_,
            .session = session_,
            .assignments = assignments_,
            .announce = [this](uint64_t lease) { Announce(lease); },
            .pause = [this] { Pause(); },
            .on_task = [this](std::shared_ptr<Task> task) { Dispatch(std::move(task)); },
            .on_discard = discard,
            .on_recall = [this] { recall_timer_.Set(After(kPrefetchGrace)); },
            .on_joined = [this] { OnJoined(); },
            .on_fatal = [this](const absl::Status& status) { Leave(status); },
            .on_pool = [this](const auto& ids) { return JoinPool(ids); },
            .on_broker = std::bind_front(&RunningWorker::OnBroker, this)});
    // A worker that was killed may have left its ready file behind.
    SetReadyFile(false);
    return scanner_.Start();
  }

  absl::Status Run() override {
    loop_.Post([this] {
      membership_->Connect();
      Sweep();
    });
    loop_.Run();
    return outcome_;
  }

  void Drain() override {
    loop_.Post([this] {
      if (drain_) return;
      Log("worker ", options_.name, " is draining, with ", assignments_.running(),
          " jobs and contexts to finish");
      publisher_.SetDraining();
      AnnounceLeaving();
      drain_.emplace(loop_, options_, *context_, [this] { Leave(CheckBuffersAreSafe()); });
    });
  }

  void Stop() override {
    loop_.Post([this] { Leave(CheckBuffersAreSafe()); });
  }

  void Rescan() override { scanner_.Rescan(); }

 private:
  absl::Status OpenDataPath() {
    ENCKE_ASSIGN(cache_,
                 storage::BufferCache::Open(memory_, options_.state / "buffers", MaxIdleBuffers(),
                                            [this] { notifier_.Notify(); }));
    ENCKE_ASSIGN(mirrors_, storage::DiskStore::Open(options_.state / "mirrors"));
    mirror_collector_.emplace(loop_, session_, *mirrors_, owners_);
    const transport::ServerOptions serving{
        .secret = options_.channel.claim.token.empty() ? "" : trust::RandomSecret(),
        .no_rdma = options_.no_rdma,
        .marking = options_.marking,
        .shares_with_other_users = true,
        .trusts_fabric = [this] { return session_.trusts_fabric(); }};
    transfers_.emplace(samples_.emplace(mirror_store_.emplace(*mirrors_, *cache_)), memory_);
    copies_.emplace(options_.name, session_, *cache_, owners_);
    ENCKE_ASSIGN(data_server_, transport::Server::Start(*transfers_, listening_, serving));
    context_.emplace(TaskContext{
        .session = session_,
        .assignments = assignments_,
        .notifier = notifier_,
        .copies = *copies_,
        .memory = memory_,
        .cache = *cache_,
        .peers = peers_,
        .worker = options_.name,
        .endpoint = data_server_->endpoint(),
        .peer_options = {
            .tcp_only = options_.tcp_only,
            .no_rdma = options_.no_rdma,
            .local_ips = options_.data_ips.empty() ? std::vector<std::string>() : listening_.ips}});
    return absl::OkStatus();
  }

  absl::Status OnBroker(const BrokerSession::Broker& broker, v1::Endpoint& own) {
    // No task has begun before the first broker, so no other thread reads the endpoint yet.
    if (own.node().empty()) {
      if (const auto wider = DataAddressesBeside(broker.store, listening_, options_)) {
        ENCKE_TRY(data_server_->Listen(*wider));
      }
      own = context_->endpoint = data_server_->endpoint();
      own.set_command_socket(contexts_->local_socket());
      if (!own.addresses().empty())
        Log("serving buffers at ", absl::StrJoin(own.addresses(), ", "));
    }
    if (own.route().empty() || (relay_ && relay_->store_node() == broker.store.node())) {
      return absl::OkStatus();
    }
    relay_.emplace(
        transport::RelaysTo(broker.store, transport::WithBroker({}, broker.reached, broker.store)),
        broker.store, data_server_->relay_secret(), data_server_->ports());
    return absl::OkStatus();
  }

  void Dispatch(std::shared_ptr<Task> task) {
    if (std::holds_alternative<v1::MoveAssignment>(task->assignment)) {
      move_threads_.Add([this, task] { assignments_.Report(*task, RunMove(*context_, *task)); },
                        task->recall());
    } else if (std::holds_alternative<v1::RailCheckAssignment>(task->assignment)) {
      move_threads_.Add(
          [this, task] {
            assignments_.Report(*task,
                                RunRailCheck(*context_, !options_.data_advertise.empty(), *task));
          },
          task->recall());
    } else if (std::holds_alternative<v1::ReservationAssignment>(task->assignment)) {
      contexts_->Add(std::move(task));
    } else if (task->is_prefetch) {
      prefetcher_->Begin(*task);
    } else {
      registry_->Dispatch(std::move(task));
    }
  }

  absl::Status JoinPool(const std::vector<std::string>& ids) {
    std::vector<std::string> names;
    const auto list = [&] {
      names = cache_->List();
      std::ranges::move(mirrors_->List(), std::back_inserter(names));
      return names;
    };
    ENCKE_TRY(Annotate(owners_.Join(ids, list), "cannot record which pool its buffers are for"));
    const auto is_foreign = [this](const std::string& name) { return owners_.IsForeign(name); };
    const auto foreign = std::ranges::count_if(names, is_foreign);
    if (foreign == 0) return absl::OkStatus();
    Log(foreign, " of its buffers are from before it joined this pool, and stay in ",
        options_.state.string(), " even if this pool does not know them");
    copies_->WriteToDisk(is_foreign);
    return absl::OkStatus();
  }

  void Announce(uint64_t lease) {
    // Devices last, or jobs would be placed on them without regard to the buffers and models.
    copies_->Announce(lease);
    model_store_.Announce();
    publisher_.Announce(lease);
  }

  void Pause() {
    publisher_.Pause();
    model_store_.Pause();
    copies_->Pause();
    SetReadyFile(false);
  }

  void OnScan(std::vector<FoundDevice> scan) {
    loop_.Post([this, scan = std::move(scan)] { registry_->Update(scan); });
  }

  void SetReadyFile(bool ready) const {
    if (options_.ready_file.empty()) return;
    if (!ready) {
      unlink(options_.ready_file.c_str());
    } else if (const absl::Status status = WriteFile(options_.ready_file, ""); !status.ok()) {
      Log(status.message());
    }
  }

  void OnJoined() {
    notifier_.Notify();
    drain_ ? AnnounceLeaving() : SetReadyFile(true);
  }

  void AnnounceLeaving() {
    SetReadyFile(false);
    membership_->AnnounceLeaving();
  }

  // Called as the worker leaves. The broker's confirmation does not cover another pool's buffers.
  absl::Status CheckBuffersAreSafe() {
    if (copies_->empty()) return absl::OkStatus();
    if (!drain_ || !drain_->buffers_are_safe()) {
      return absl::DataLossError(absl::StrCat(
          "worker ", options_.name, " was stopped before its buffers were known to be safe; start ",
          "it again on ", options_.state.string(), " to bring back those that are on disk"));
    }
    ENCKE_TRY(JoinPool(drain_->pool_ids()));
    const auto others = std::ranges::count_if(
        cache_->List(), [this](const std::string& name) { return owners_.IsKnownForeign(name); });
    if (others == 0) return absl::OkStatus();
    return absl::DataLossError(absl::StrCat(
        options_.state.string(), " may have the only copy of ", others,
        " buffers of another pool; ",
        "let this worker join that pool again, or remove the folder if they are not wanted"));
  }

  void Leave(const absl::Status& outcome) {
    outcome_.Update(outcome);
    SetReadyFile(false);
    assignments_.RecallAll();
    model_store_.WriteChanged();
    membership_->Leave([this] { loop_.Stop(); });
  }

  void FreeRecalled() {
    prefetcher_->CancelUnassigned();
    registry_->DropRecalled();
  }

  void Sweep() {
    memory_.Sweep(Now());
    FreeRecalled();
    sweep_timer_.Set(After(kSweepEvery));
  }

  const Options options_;
  const Confinement confinement_;
  const FolderLock lock_;
  BufferOwners owners_{options_.state / "buffers.owners"};
  rpc::Loop loop_;
  BrokerSession session_{loop_};
  ModelStore model_store_{session_, options_.state / "models"};
  Calibrator calibrator_{model_store_, options_.calibrate};
  DevicePublisher publisher_{session_};
  AssignmentTable assignments_{session_};
  Notifier notifier_;
  storage::MemoryStore memory_{BufferBudget(options_)};
  transport::PeerCache peers_;
  // Open sets these.
  std::unique_ptr<storage::BufferCache> cache_;
  std::unique_ptr<storage::DiskStore> mirrors_;
  std::optional<MirrorCollector> mirror_collector_;
  std::optional<storage::MirrorStore> mirror_store_;
  std::optional<transport::SampleStore> samples_;
  std::optional<TransferStore> transfers_;
  std::optional<CopyPublisher> copies_;
  transport::Listening listening_;
  std::unique_ptr<transport::Server> data_server_;
  std::optional<transport::RelayListener> relay_;
  std::optional<TaskContext> context_;
  std::optional<Prefetcher> prefetcher_;
  std::optional<DeviceRegistry> registry_;
  std::optional<ContextServer> contexts_;
  ThreadPool move_threads_{kMaxMoveThreads};
  std::unique_ptr<Membership> membership_;
  DeviceScanner scanner_{options_, confinement_, std::bind_front(&RunningWorker::OnScan, this)};
  rpc::Timer sweep_timer_{loop_, [this] { Sweep(); }};
  rpc::Timer recall_timer_{loop_, [this] { FreeRecalled(); }};
  std::optional<DrainMonitor> drain_;
  absl::Status outcome_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Worker>> Worker::Start(const Options& options) {
  ENCKE_TRY(CheckOptions(options));
  // Each large buffer holds a descriptor, and RDMA locks memory.
  RaiseSoftLimits();
  ENCKE_ASSIGN(FolderLock lock, FolderLock::Acquire(options.state));
  Options own = options;
  own.state = std::filesystem::absolute(options.state);
  ENCKE_ASSIGN(Confinement confinement, Confinement::Create(own.sandbox, own.limits, own.state));
  auto worker =
      std::make_unique<RunningWorker>(std::move(own), std::move(confinement), std::move(lock));
  ENCKE_TRY(worker->Open());
  return worker;
}

}  // namespace encke::worker
