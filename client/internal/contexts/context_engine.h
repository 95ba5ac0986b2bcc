// What a Context, its arrays and its events share: the log, the driver, and the thread that runs
// it.
#pragma once

#include <memory>
#include <mutex>
#include <set>

#include "client/internal/contexts/context_driver.h"
#include "client/internal/contexts/event_pump.h"
#include "client/internal/contexts/launch_command.h"

namespace encke::client {

// Thread-safe. After Close, it no longer uses the broker or the store.
class ContextEngine final : private EventPump::Source {
 public:
  static absl::StatusOr<std::shared_ptr<ContextEngine>> Create(ContextOptions options,
                                                               BrokerConnection& broker,
                                                               StoreAccess& store);
  ContextEngine(ContextOptions options, BrokerConnection& broker, StoreAccess& store,
                transport::EventFd wake);
  void Close();

  const std::string& id() const { return options_.id; }
  HostMemory& host_memory() { return *memory_; }

  // Returns the array's number.
  absl::StatusOr<uint64_t> Allocate(uint64_t size_bytes);
  void Free(const Range& array);
  // These three wait while the log is full, for at most as long as the options let commands wait.
  absl::StatusOr<std::shared_ptr<EventState>> Add(LogEntry entry);
  absl::StatusOr<std::shared_ptr<EventState>> AddLaunch(LaunchCommand launch);
  absl::StatusOr<std::shared_ptr<EventState>> AddBuild(const Kernel& program);

  bool AwaitRoom(absl::Time deadline);
  void Cancel(const std::shared_ptr<EventState>& event);
  void Flush();
  absl::Status Await(const EventState& event, absl::Time deadline);
  absl::Status Finish(absl::Time deadline);
  absl::Status Resume();
  EventState StateOf(const EventState& event);
  ContextStatistics statistics();

 private:
  absl::Time Advance() override;
  void Watch(transport::Poller& poller) override;

  // The rest need the mutex.
  absl::Status failure() const { return driver_ ? driver_->failure() : closed_; }
  bool HasRoomBy(std::unique_lock<std::mutex>& lock, absl::Time deadline);
  absl::Status AwaitRoom(std::unique_lock<std::mutex>& lock);
  // Waits for room in the log, and in the list of kernels.
  absl::StatusOr<KernelNeeds::Traits> NoteKernel(std::unique_lock<std::mutex>& lock,
                                                 const Kernel& kernel, const v1::Call& call);
  std::shared_ptr<EventState> Append(LogEntry entry);

  const ContextOptions options_;
  const std::shared_ptr<HostMemory> memory_ = std::make_shared<HostMemory>();
  // Held for all of Close, which the Context and its Client may call at once.
  std::mutex close_mutex_;
  std::mutex mutex_;
  // Both are unset once the context is closed, and `closed_` then says so.
  std::optional<ReplayLog> log_;
  std::optional<ContextDriver> driver_;
  absl::Status closed_;
  ContextStatistics last_statistics_;
  KernelNeeds needs_;
  // No command is added while a checkpoint is awaited, after which kernels are forgotten.
  bool forgetting_ = false;
  std::multiset<uint64_t> array_sizes_;
  uint64_t arrays_made_ = 0;
  uint64_t added_since_advance_ = 0;
  // The driver closes sockets, which only Advance may do.
  bool close_wanted_ = false;
  std::shared_ptr<EventState> cancel_wanted_;
  std::optional<EventPump> pump_;
};

// An array in a context, which is freed with this.
struct Allocation {
  Allocation(std::shared_ptr<ContextEngine> owner, uint64_t number, uint64_t size_bytes)
      : engine(std::move(owner)), whole{number, 0, size_bytes} {}
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation() { engine->Free(whole); }

  const std::shared_ptr<ContextEngine> engine;
  const Range whole;
};

// Fails if the array is another context's.
absl::StatusOr<Range> RangeOf(const DeviceArray& array, const ContextEngine& engine);

}  // namespace encke::client
