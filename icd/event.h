// A cl_event: one command, or a user event. A command has one even if the program asks for none.
#pragma once

#include <functional>
#include <optional>

#include "client/context.h"
#include "icd/object.h"

namespace encke::icd {

class Context;
class Queue;

// What a command does. A marker does nothing.
struct Work {
  // Gives it to the pool's context, and returns the last of the commands that it takes there.
  std::function<absl::StatusOr<client::Event>(client::Context&)> issue;
  // The host's memory that `issue` reads, and that which is written by the time the command ends.
  std::span<const char> source;
  std::span<const char> destination;
  // If set, this writes `destination` once the pool has done its part.
  std::function<void()> finish;
};

// In nanoseconds on the host's clock.
struct ProfilingTimes {
  cl_ulong queued = 0;
  cl_ulong submitted = 0;
  cl_ulong started = 0;
  cl_ulong ended = 0;
};

class Event final : public ObjectOf<cl_event, CL_INVALID_EVENT> {
 public:
  struct Callback {
    // It is called when the event reaches this status.
    cl_int status;
    void(CL_CALLBACK* function)(cl_event, cl_int, void*);
    void* data;
  };

  Event(std::shared_ptr<Context> owner, std::shared_ptr<Queue> on, cl_command_type command)
      : context(std::move(owner)), queue(std::move(on)), type(command) {}

  const std::shared_ptr<Context> context;
  // Null for a user event.
  const std::shared_ptr<Queue> queue;
  const cl_command_type type;

  // The rest belong to the context's Scheduler, under its mutex. A command is CL_QUEUED while it is
  // held back, and CL_SUBMITTED once it has been issued.
  cl_int status = CL_QUEUED;
  bool profiled = false;
  Work work;
  // While it is held back: what it waits for.
  std::vector<std::shared_ptr<Event>> waits;
  // Once it has been issued: its number in that order, and the pool's command that ends it.
  uint64_t number = 0;
  std::optional<client::Event> last;
  // `last` is its own, and not an earlier command's.
  bool has_own_command = false;
  std::vector<Callback> callbacks;
  ProfilingTimes times;
};
using EventPtr = std::shared_ptr<Event>;

// Checks a command's wait list.
std::vector<EventPtr> FindWaitList(const Context& context, cl_uint count, const cl_event* events);
// Likewise for a call that takes at least one event, all of one context.
std::vector<EventPtr> FindEvents(cl_uint count, const cl_event* events);

}  // namespace encke::icd
