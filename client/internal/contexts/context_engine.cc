#include "client/internal/contexts/context_engine.h"

#include "base/ids.h"
#include "proto/commands.h"

namespace encke::client {
namespace {

// So many commands are worth a batch, even if the program has yet to wait.
constexpr uint64_t kCommandsForBatch = 64;
constexpr absl::Duration kCloseWait = absl::Seconds(2);

}  // namespace

absl::StatusOr<std::shared_ptr<ContextEngine>> ContextEngine::Create(ContextOptions options,
                                                                     BrokerConnection& broker,
                                                                     StoreAccess& store) {
  if (options.id.empty()) options.id = RandomId();
  ENCKE_TRY(CheckName("a context's id", options.id));
  if (options.timeout <= absl::ZeroDuration() || options.timeout > absl::Hours(24 * 366)) {
    return Invalid("a context's timeout must be more than 0, and at most a year");
  }
  ENCKE_ASSIGN(transport::EventFd wake, transport::EventFd::Create());
  return std::make_shared<ContextEngine>(std::move(options), broker, store, std::move(wake));
}

ContextEngine::ContextEngine(ContextOptions options, BrokerConnection& broker, StoreAccess& store,
                             transport::EventFd wake)
    : options_(std::move(options)) {
  // The pump's thread starts at once.
  const std::lock_guard lock(mutex_);
  log_.emplace(ReplayLog::Options{
      .compare_reads = options_.replay == Replay::kExact,
      .checkpoint_seconds = absl::ToDoubleSeconds(options_.checkpoint_interval)});
  pump_.emplace(mutex_, static_cast<EventPump::Source&>(*this), std::move(wake));
  driver_.emplace(ContextDriver::Parts{options_, broker, store, *memory_, *log_, needs_,
                                       array_sizes_, pump_->waker()});
}

void ContextEngine::Close() {
  const std::lock_guard closing(close_mutex_);
  std::unique_lock lock(mutex_);
  if (!driver_) return;
  last_statistics_ = driver_->statistics();
  close_wanted_ = true;
  pump_->Await(lock, After(kCloseWait), [this] { return !close_wanted_ && driver_->closed(); });
  pump_->Stop(lock);
  driver_->Close();
  closed_ = driver_->failure();
  driver_.reset();
  log_.reset();
  memory_->FreeIdle();
}

absl::Time ContextEngine::Advance() {
  added_since_advance_ = 0;
  if (std::exchange(close_wanted_, false)) driver_->Close();
  if (const auto event = std::exchange(cancel_wanted_, nullptr); event && !event->outcome) {
    driver_->Cancel(event->entry);
  }
  return driver_->Advance();
}

void ContextEngine::Watch(transport::Poller& poller) { driver_->Watch(poller); }

bool ContextEngine::HasRoomBy(std::unique_lock<std::mutex>& lock, absl::Time deadline) {
  const auto has_room = [this] { return !failure().ok() || (!log_->IsFull() && !forgetting_); };
  if (has_room()) return true;
  driver_->Start();
  return pump_->Await(lock, deadline, has_room);
}

absl::Status ContextEngine::AwaitRoom(std::unique_lock<std::mutex>& lock) {
  // Each launch has a timeout, and so has each wait for a device.
  HasRoomBy(lock, absl::InfiniteFuture());
  return failure();
}

bool ContextEngine::AwaitRoom(absl::Time deadline) {
  std::unique_lock lock(mutex_);
  return HasRoomBy(lock, deadline);
}

void ContextEngine::Cancel(const std::shared_ptr<EventState>& event) {
  const std::lock_guard lock(mutex_);
  if (!driver_ || event->outcome) return;
  // Failing the earlier of two commands fails both.
  if (!cancel_wanted_ || cancel_wanted_->outcome || event->entry < cancel_wanted_->entry)
    cancel_wanted_ = event;
  pump_->AdvanceNow();
}

std::shared_ptr<EventState> ContextEngine::Append(LogEntry entry) {
  const bool has_event =
      entry.kind != LogEntry::Kind::kAllocate && entry.kind != LogEntry::Kind::kFree;
  auto event = entry.event = has_event ? std::make_shared<EventState>() : nullptr;
  if (event) event->entry = log_->end();
  entry.revision = needs_.revision();
  log_->Append(std::move(entry));
  ++added_since_advance_ >= kCommandsForBatch ? pump_->AdvanceNow() : pump_->AdvanceSoon();
  return event;
}

absl::StatusOr<uint64_t> ContextEngine::Allocate(uint64_t size_bytes) {
  if (size_bytes == 0 || size_bytes > schema::kMaxArrayBytes) {
    return Invalid("an array of ", size_bytes, " bytes is empty or too large; check its shape");
  }
  std::unique_lock lock(mutex_);
  ENCKE_TRY(AwaitRoom(lock));
  if (array_sizes_.size() == schema::kMaxArraysInContext) {
    return absl::ResourceExhaustedError(absl::StrCat("a context has at most ",
                                                     schema::kMaxArraysInContext,
                                                     " arrays; take views of a larger one"));
  }
  array_sizes_.insert(size_bytes);
  Append({LogEntry::Kind::kAllocate, {++arrays_made_, 0, size_bytes}});
  return arrays_made_;
}

void ContextEngine::Free(const Range& array) {
  const std::lock_guard lock(mutex_);
  array_sizes_.erase(array_sizes_.find(array.size_bytes));
  if (log_) Append({LogEntry::Kind::kFree, array});
}

absl::StatusOr<std::shared_ptr<EventState>> ContextEngine::Add(LogEntry entry) {
  std::unique_lock lock(mutex_);
  ENCKE_TRY(AwaitRoom(lock));
  if (entry.kind == LogEntry::Kind::kRead) driver_->Start();
  return Append(std::move(entry));
}

absl::StatusOr<KernelNeeds::Traits> ContextEngine::NoteKernel(std::unique_lock<std::mutex>& lock,
                                                              const Kernel& kernel,
                                                              const v1::Call& call) {
  ENCKE_TRY(AwaitRoom(lock));
  if (needs_.IsFullFor(kernel, call)) {
    log_->AskToSave();
    forgetting_ = true;
    pump_->Await(lock, absl::InfiniteFuture(),
                 [this] { return !failure().ok() || log_->IsSavedAsAsked(); });
    forgetting_ = false;
    ENCKE_TRY(failure());
    needs_.Forget();
    pump_->AdvanceNow();
  }
  return needs_.Note(kernel, call);
}

absl::StatusOr<std::shared_ptr<EventState>> ContextEngine::AddBuild(const Kernel& program) {
  v1::Command command;
  command.set_build(program.prepared().hash());
  // To the broker, a build is the least of launches.
  v1::Call call;
  call.mutable_launch()->add_global(1);
  call.mutable_workload()->set_work_items(1);
  std::unique_lock lock(mutex_);
  ENCKE_TRY(NoteKernel(lock, program, call).status());
  return Append({.kind = LogEntry::Kind::kBuild, .encoded = command.SerializeAsString()});
}

absl::StatusOr<std::shared_ptr<EventState>> ContextEngine::AddLaunch(LaunchCommand launch) {
  LogEntry entry{.kind = LogEntry::Kind::kLaunch,
                 .encoded = launch.command.SerializeAsString(),
                 .written = {launch.written.begin(), launch.written.end()},
                 .time_key = schema::LaunchTimes::KeyOf(launch.command.launch())};
  std::unique_lock lock(mutex_);
  ENCKE_ASSIGN(const auto traits, NoteKernel(lock, launch.kernel, launch.command.launch().call()));
  entry.may_vary = traits.may_vary;
  entry.prints_to_event = traits.may_print && options_.print_to_events;
  driver_->Start();
  return Append(std::move(entry));
}

void ContextEngine::Flush() {
  const std::lock_guard lock(mutex_);
  if (!driver_) return;
  driver_->Start();
  pump_->AdvanceNow();
}

absl::Status ContextEngine::Await(const EventState& event, absl::Time deadline) {
  std::unique_lock lock(mutex_);
  if (driver_) driver_->Start();
  if (pump_->Await(lock, deadline, [&] { return event.outcome.has_value(); }))
    return *event.outcome;
  return absl::DeadlineExceededError(
      absl::StrCat("a command of context ", id(), " did not end in time"));
}

absl::Status ContextEngine::Finish(absl::Time deadline) {
  std::unique_lock lock(mutex_);
  if (!driver_) return closed_;
  driver_->Start();
  const auto ended = [this, end = log_->end()] {
    return !driver_ || driver_->settled() || log_->delivered() >= std::min(end, log_->end());
  };
  if (pump_->Await(lock, deadline, ended)) return failure();
  return absl::DeadlineExceededError(absl::StrCat("context ", id(), " did not finish in time"));
}

absl::Status ContextEngine::Resume() {
  const std::lock_guard lock(mutex_);
  if (!driver_) return closed_;
  pump_->AdvanceSoon();
  return driver_->Resume();
}

EventState ContextEngine::StateOf(const EventState& event) {
  const std::lock_guard lock(mutex_);
  // A program that polls must not wait for ever for a context that has yet to ask for a device.
  if (driver_ && !event.outcome) {
    driver_->Start();
    pump_->AdvanceSoon();
  }
  return event;
}

ContextStatistics ContextEngine::statistics() {
  const std::lock_guard lock(mutex_);
  return driver_ ? driver_->statistics() : last_statistics_;
}

absl::StatusOr<Range> RangeOf(const DeviceArray& array, const ContextEngine& engine) {
  const Allocation& allocation = array.allocation();
  if (allocation.engine.get() != &engine) {
    return Invalid("the array belongs to context ", allocation.engine->id(),
                   "; Read it there, and Upload it here");
  }
  return Range{allocation.whole.memory, array.offset(), array.size_bytes()};
}

}  // namespace encke::client
