#include "icd/scheduler.h"

#include <algorithm>

#include "base/clock.h"
#include "base/status.h"
#include "base/thread_pool.h"
#include "icd/pool.h"
#include "icd/queue.h"

namespace encke::icd {
namespace {

constexpr size_t kMaxHeldCommands = size_t{1} << 20;
// For a program that never waits, ended commands are collected after this many new ones.
constexpr uint64_t kCollectEvery = 256;
// How soon the monitor notices a callback that has become due while it waits for a command.
constexpr absl::Duration kMonitorTurn = absl::Milliseconds(10);
// Many programs expect a wait to cover the callbacks too, which OpenCL does not promise. It cannot
// be a full wait, since the waiting thread may hold a lock that a callback needs.
constexpr std::chrono::milliseconds kCallbackGrace(100);

bool Overlap(std::span<const char> a, std::span<const char> b) {
  return std::less<>()(a.data(), b.data() + b.size()) &&
         std::less<>()(b.data(), a.data() + a.size());
}

bool HasEnded(const Event& event) { return event.status <= CL_COMPLETE; }
bool IsIssued(const Event& event) { return event.queue && event.status == CL_SUBMITTED; }

}  // namespace

class Scheduler::Lock : public std::unique_lock<std::mutex> {
 public:
  explicit Lock(Scheduler& scheduler) : unique_lock(scheduler.mutex_), scheduler_(scheduler) {}
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() {
    if (!owns_lock()) return;
    const std::vector<EventPtr> events = std::exchange(scheduler_.spent_events_, {});
    const std::vector<Work> work = std::exchange(scheduler_.spent_work_, {});
    unlock();
  }

 private:
  Scheduler& scheduler_;
};

cl_int Scheduler::Enqueue(const EventPtr& command) {
  const Lock lock(*this);
  Require(!failed_ && held_.size() < kMaxHeldCommands, CL_OUT_OF_RESOURCES);
  AddOrderWaits(*command);
  if (!Start(command)) held_.push_back(command);
  // A failure in the wait list is the command's outcome, and not an error of the call.
  Require(command->status >= CL_COMPLETE ||
              command->status == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
          command->status);
  if (issued_count_ % kCollectEvery == 0) Collect();
  return command->status;
}

void Scheduler::AddOrderWaits(Event& command) const {
  const bool in_order = !command.queue->is_out_of_order();
  const bool waits_for_all = command.waits.empty() && (command.type == CL_COMMAND_MARKER ||
                                                       command.type == CL_COMMAND_BARRIER);
  for (auto held = held_.rbegin(); held != held_.rend(); ++held) {
    if ((*held)->queue != command.queue) continue;
    if (in_order || waits_for_all || (*held)->type == CL_COMMAND_BARRIER) {
      command.waits.push_back(*held);
    }
    if (in_order) return;
  }
}

bool Scheduler::Start(const EventPtr& command) {
  const auto has_failed = [](const EventPtr& event) { return event->status < CL_COMPLETE; };
  const auto is_met = [](const EventPtr& event) { return HasEnded(*event) || IsIssued(*event); };
  const bool cancelled = std::ranges::any_of(command->waits, has_failed);
  if (!cancelled && !std::ranges::all_of(command->waits, is_met)) return false;
  std::ranges::move(std::exchange(command->waits, {}), std::back_inserter(spent_events_));
  Work& work = command->work;
  if (cancelled) {
    SetStatus(command, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    return true;
  }
  AwaitHostMemory(work.source, work.destination);
  if (command->profiled) command->times.submitted = HostNanoseconds();
  if (work.issue) {
    const absl::StatusOr<client::Context*> context = PoolContext();
    absl::StatusOr<client::Event> issued = context.ok() ? work.issue(**context) : context.status();
    if (!issued.ok()) {
      SetStatus(command, CodeFor(issued.status(), command->context));
      return true;
    }
    command->last = *std::move(issued);
    command->has_own_command = true;
  } else if (!issued_.empty()) {
    command->last = issued_.back()->last;
  }
  // The pool frees memory in order, so only the host's must be kept until the command ends.
  if (work.destination.empty()) {
    spent_work_.push_back(std::exchange(work, {}));
  } else {
    readers_.push_back(command.get());
  }
  command->number = ++issued_count_;
  issued_.push_back(command);
  SetStatus(command, CL_SUBMITTED);
  return true;
}

absl::StatusOr<client::Context*> Scheduler::PoolContext() {
  if (closed_) return absl::CancelledError("the program is exiting");
  if (!context_) {
    ENCKE_ASSIGN(context_, Pool::Get().OpenContext());
  }
  return &*context_;
}

// A write takes its bytes when it is issued, and the pool fills reads in order. So only a write
// after a read must wait, and a read after one that the driver itself has yet to finish.
void Scheduler::AwaitHostMemory(std::span<const char> source, std::span<const char> destination) {
  if (source.empty() && destination.empty()) return;
  const auto conflicts = [&](const Event* reader) {
    const Work& earlier = reader->work;
    return Overlap(earlier.destination, source) ||
           (earlier.finish && Overlap(earlier.destination, destination));
  };
  const auto reader = std::find_if(readers_.rbegin(), readers_.rend(), conflicts);
  if (reader != readers_.rend()) Collect((*reader)->last->Wait().ok() ? (*reader)->number : 0);
}

void Scheduler::IssueAtOnce(std::span<const char> source,
                            absl::FunctionRef<absl::Status(client::Context&)> issue) {
  const Lock lock(*this);
  AwaitHostMemory(source, {});
  const absl::StatusOr<client::Context*> context = PoolContext();
  const absl::Status status = context.ok() ? issue(**context) : context.status();
  if (!status.ok()) throw Error(CodeFor(status, nullptr));
}

cl_int Scheduler::CodeFor(const absl::Status& error, const std::shared_ptr<Context>& owner) {
  // To go on after a command that did not run would give the program wrong values.
  failed_ |= owner != nullptr || client::FailureKindOf(error).has_value();
  if (!closed_) Complain(error);
  if (!closed_ && owner && !std::exchange(notified_, true)) {
    due_.emplace_back([this, cause = std::string(error.message())] { on_error_(cause); });
    StartMonitor(owner);
  }
  return absl::IsResourceExhausted(error) ? CL_MEM_OBJECT_ALLOCATION_FAILURE : CL_OUT_OF_RESOURCES;
}

void Scheduler::Collect(uint64_t succeeded) {
  std::vector<EventPtr> ended;
  std::vector<std::pair<EventPtr, cl_int>> failed;
  for (; !issued_.empty(); issued_.pop_front()) {
    const EventPtr& command = issued_.front();
    const bool must_ask = command->number > succeeded && command->last;
    if (must_ask && !command->last->done()) break;
    if (!readers_.empty() && readers_.front() == command.get()) readers_.pop_front();
    if (const absl::Status outcome = must_ask ? command->last->Wait() : absl::OkStatus();
        !outcome.ok()) {
      failed.emplace_back(command, CodeFor(outcome, command->context));
      continue;
    }
    if (command->work.finish) command->work.finish();
    ended.push_back(command);
  }
  timeline_.Place(ended);
  for (const EventPtr& command : ended) SetStatus(command, CL_COMPLETE);
  for (const auto& [command, code] : failed) SetStatus(command, code);
}

void Scheduler::SetStatus(const EventPtr& event, cl_int status) {
  event->status = status;
  std::erase_if(event->callbacks, [&](const Event::Callback& callback) {
    if (status > callback.status) return false;
    due_.emplace_back([event, callback, status] {
      callback.function(event->handle(), status < 0 ? status : callback.status, callback.data);
    });
    return true;
  });
  if (IsIssued(*event) && !event->callbacks.empty()) {
    watch_until_ = std::max(watch_until_, event->number);
  }
  if (!due_.empty() || (IsIssued(*event) && event->number <= watch_until_)) {
    StartMonitor(event->context);
  }
  if (!HasEnded(*event)) return;
  event->last.reset();
  if (event->work.issue) spent_work_.push_back(std::exchange(event->work, {}));
  spent_events_.push_back(event);
}

void Scheduler::SetUserStatus(const EventPtr& event, cl_int status) {
  const Lock lock(*this);
  Require(!HasEnded(*event), CL_INVALID_OPERATION);
  SetStatus(event, status);
  // One pass is enough, since each command waits only for earlier ones.
  for (auto held = held_.begin(); held != held_.end();) {
    if (!Start(*held)) {
      ++held;
      continue;
    }
    // Its queue may have been flushed or released while it was held back.
    if (IsIssued(**held)) watch_until_ = (*held)->number;
    held = held_.erase(held);
  }
  if (!issued_.empty() && issued_.front()->number <= watch_until_) StartMonitor(event->context);
  changed_.notify_all();
}

void Scheduler::AddCallback(const EventPtr& event, const Event::Callback& callback) {
  const Lock lock(*this);
  event->callbacks.push_back(callback);
  SetStatus(event, event->status);
}

cl_int Scheduler::StatusOf(const EventPtr& event) {
  const Lock lock(*this);
  if (IsIssued(*event)) Collect();
  return event->status;
}

void Scheduler::AwaitIssued(Lock& lock, const EventPtr& command, absl::Time deadline) {
  const std::optional<client::Event> last = command->last;
  lock.unlock();
  const bool succeeded = last && last->Wait(deadline).ok();
  lock.lock();
  Collect(succeeded ? command->number : 0);
}

void Scheduler::AwaitCallbacks(Lock& lock) {
  if (!monitoring_ || monitor_ == std::this_thread::get_id()) return;
  changed_.wait_for(lock, kCallbackGrace, [this] { return due_.empty() && !in_callback_; });
}

cl_int Scheduler::Wait(const EventPtr& event) {
  Lock lock(*this);
  changed_.wait(lock, [&] { return HasEnded(*event) || IsIssued(*event); });
  while (!HasEnded(*event)) AwaitIssued(lock, event, absl::InfiniteFuture());
  AwaitCallbacks(lock);
  return event->status;
}

bool Scheduler::IsReading() {
  const Lock lock(*this);
  return !readers_.empty();
}

void Scheduler::Flush() {
  const Lock lock(*this);
  // Without a launch, a flush would have the context placed before the broker knew of any kernel.
  const auto is_launch = [](const EventPtr& command) {
    return command->type == CL_COMMAND_NDRANGE_KERNEL || command->type == CL_COMMAND_TASK;
  };
  if (context_ && std::any_of(issued_.rbegin(), issued_.rend(), is_launch)) context_->Flush();
}

void Scheduler::Finish(const Queue& queue) {
  Lock lock(*this);
  const auto is_of_queue = [&](const EventPtr& command) { return command->queue.get() == &queue; };
  std::vector<EventPtr> held;
  std::ranges::copy_if(held_, std::back_inserter(held), is_of_queue);
  for (const EventPtr& command : held) {
    changed_.wait(lock, [&] { return command->status != CL_QUEUED; });
  }
  std::ranges::move(held, std::back_inserter(spent_events_));
  if (const auto found = std::find_if(issued_.rbegin(), issued_.rend(), is_of_queue);
      found != issued_.rend()) {
    EventPtr last = *found;
    while (!HasEnded(*last)) AwaitIssued(lock, last, absl::InfiniteFuture());
    spent_events_.push_back(std::move(last));
  }
  AwaitCallbacks(lock);
  Require(!failed_, CL_OUT_OF_RESOURCES);
}

void Scheduler::Drain() {
  const Lock lock(*this);
  Collect();
  if (issued_.empty()) return;
  watch_until_ = issued_count_;
  StartMonitor(issued_.back()->context);
}

void Scheduler::CloseAtExit() {
  // Another thread may be waiting with the mutex. The broker then closes the context.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  closed_ = true;
  due_.clear();
  context_.reset();
}

void Scheduler::StartMonitor(const std::shared_ptr<Context>& owner) {
  if (monitoring_ || closed_) return;
  std::jthread thread = StartThreadWithoutSignals([owner] { owner->scheduler.Monitor(); });
  monitoring_ = true;
  monitor_ = thread.get_id();
  // It may drop the last reference to the context, so nothing there can join it.
  thread.detach();
}

void Scheduler::Monitor() {
  while (true) {
    Lock lock(*this);
    if (!closed_ && !due_.empty()) {
      std::function<void()> callback = std::move(due_.front());
      due_.pop_front();
      in_callback_ = true;
      lock.unlock();
      std::exchange(callback, nullptr)();
      lock.lock();
      in_callback_ = false;
      changed_.notify_all();
    } else if (!closed_ && !issued_.empty() && issued_.front()->number <= watch_until_) {
      EventPtr oldest = issued_.front();
      AwaitIssued(lock, oldest, After(kMonitorTurn));
      spent_events_.push_back(std::move(oldest));
    } else {
      monitoring_ = false;
      return;
    }
  }
}

}  // namespace encke::icd
