// Gives the commands of all of a context's queues to its one context in the pool, which runs them
// in that order. Any order that respects the wait lists is one that OpenCL allows, and a command
// can name only earlier ones. So a command is held back only for the sake of a user event.
#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <thread>

#include "absl/functional/function_ref.h"
#include "icd/profiling.h"

namespace encke::icd {

// Thread-safe. Its caller must hold the Context. Waits have no deadline, as OpenCL specifies, but
// the pool limits each launch and each wait for a device.
class Scheduler {
 public:
  // Called with the cause of an error that came after its command was enqueued.
  using OnError = std::function<void(const std::string&)>;
  explicit Scheduler(OnError on_error) : on_error_(std::move(on_error)) {}

  // Takes a new command, with its `work` and `waits`, and returns its status.
  cl_int Enqueue(const EventPtr& command);
  // For work that belongs to no queue.
  void IssueAtOnce(std::span<const char> source,
                   absl::FunctionRef<absl::Status(client::Context&)> issue);
  void SetUserStatus(const EventPtr& event, cl_int status);
  void AddCallback(const EventPtr& event, const Event::Callback& callback);

  // Both return the event's status.
  cl_int StatusOf(const EventPtr& event);
  cl_int Wait(const EventPtr& event);
  // Whether an issued command has yet to write the host's memory.
  bool IsReading();
  void Flush();
  // Fails if the pool has failed one of the context's commands.
  void Finish(const Queue& queue);
  // Sees the commands so far to their end, though the program may never ask about them again.
  void Drain();
  // Gives the device back. Later commands fail.
  void CloseAtExit();

 private:
  class Lock;

  // The rest need the mutex.
  void AddOrderWaits(Event& command) const;
  // Returns whether it could be issued, or has failed.
  bool Start(const EventPtr& command);
  absl::StatusOr<client::Context*> PoolContext();
  // Ends the earlier commands that must be done with this memory of the host's first.
  void AwaitHostMemory(std::span<const char> source, std::span<const char> destination);
  cl_int CodeFor(const absl::Status& error, const std::shared_ptr<Context>& owner);
  // Ends the issued commands that the pool has finished, which it has up to number `succeeded`.
  void Collect(uint64_t succeeded = 0);
  void SetStatus(const EventPtr& event, cl_int status);
  void AwaitIssued(Lock& lock, const EventPtr& command, absl::Time deadline);
  void AwaitCallbacks(Lock& lock);
  void StartMonitor(const std::shared_ptr<Context>& owner);
  void Monitor();

  const OnError on_error_;
  std::mutex mutex_;
  // For a change of a held command or of a user event, and for the end of a callback.
  std::condition_variable changed_;
  std::optional<client::Context> context_;
  bool closed_ = false;
  bool failed_ = false;
  bool notified_ = false;
  // Both are in order. Each command stays until it has ended.
  std::list<EventPtr> held_;
  std::deque<EventPtr> issued_;
  uint64_t issued_count_ = 0;
  // Those of `issued_` that write the host's memory.
  std::deque<const Event*> readers_;
  Timeline timeline_;

  // A thread of its own runs callbacks, and watches the commands up to this number.
  std::deque<std::function<void()>> due_;
  uint64_t watch_until_ = 0;
  bool monitoring_ = false;
  bool in_callback_ = false;
  std::thread::id monitor_;

  // Destroying these may call the program, so it is done once the mutex is free.
  std::vector<EventPtr> spent_events_;
  std::vector<Work> spent_work_;
};

}  // namespace encke::icd
