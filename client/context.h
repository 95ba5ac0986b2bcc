// Arrays that stay on one device, and commands that go straight to it. If the device is lost, the
// context goes on elsewhere. docs/contexts.md has the rules.
//
//   ENCKE_ASSIGN(Context context, pool.OpenContext());
//   ENCKE_ASSIGN(DeviceArray u, context.Upload(Array::View(start)));
//   for (int i = 0; i < 20000; ++i) {
//     ENCKE_TRY(context.Launch(Request(step).Global({n}).Arg("u", u)).status());
//   }
//   ENCKE_ASSIGN(Array end, context.Read(u));
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/device_array.h"
#include "client/request.h"

namespace encke::client {

class ContextEngine;
struct EventState;

// What a recovery does if a repeated read differs from what the program has already been given.
enum class Replay {
  // The context fails with DATA_LOSS.
  kExact,
  // It goes on with the new values.
  kApproximate,
};

struct ContextOptions {
  // For `encke explain` and `encke cancel`. If empty, one is made up.
  std::string id;
  // If set, an id that is in use gets a suffix, and one of the client's threads calls this with it.
  std::function<void(const std::string& id)> on_new_id;
  // A name for what the program does, made as ids are. The context is then placed as the user's
  // last one with this name should have been.
  std::string program;
  // As in Request.
  std::vector<std::string> require;
  std::vector<std::string> prefer;
  bool no_port = false;
  // Limits each launch.
  absl::Duration timeout = absl::Minutes(10);
  // How long commands wait for a device: one that can run them, and a replacement for one that the
  // context has lost or had to leave.
  absl::Duration device_timeout = absl::Seconds(30);
  absl::Duration recovery_timeout = absl::Hours(1);
  Replay replay = Replay::kExact;
  // The device time between checkpoints, which is about what a recovery repeats.
  absl::Duration checkpoint_interval = absl::Seconds(5);
  // Gets what kernels print, which otherwise goes to standard output. It may be called on any
  // thread, and must not use the context, its arrays or its events.
  std::function<void(std::string_view text)> on_print;
  // What a kernel prints goes to its launch's Event instead. That slows the kernels that may print.
  bool print_to_events = false;
  // The language of its kernels. Without it, a context that waits for a command before its first
  // launch may have to move.
  v1::Api api = v1::API_UNSPECIFIED;
};

// Set if the error is a command's failure, and so the context's until Resume. Unset if it is only
// that of a call. For a job's error, it is TRANSFER if the client could not move an array.
std::optional<v1::Failure::Kind> FailureKindOf(const absl::Status& error);

// A future for one command. Cheap to copy, thread-safe, and may outlive its Context.
class Event {
 public:
  // On the device's own clock, which has an arbitrary origin.
  struct DeviceTimes {
    uint64_t start_ns;
    uint64_t end_ns;
  };
  struct Report {
    std::string device;
    // How often the command was sent to a device.
    uint32_t attempts = 0;
    // Only with `print_to_events`.
    std::string printed;
    // When the client learned that it had ended.
    absl::Time seen = absl::InfiniteFuture();
  };

  // Sends the queued commands, and waits for this one. DEADLINE_EXCEEDED means only that it is
  // still unfinished.
  absl::Status Wait(absl::Time deadline = absl::InfiniteFuture()) const;
  // Whether Wait would return at once.
  bool done() const;
  // Set once a launch has succeeded.
  std::optional<DeviceTimes> device_times() const;
  // Empty until the command has succeeded.
  Report report() const;
  // Makes the command fail with CANCELLED, unless it ends first. Like any failure, that fails the
  // later commands too, and the earlier ones since the last checkpoint are replayed.
  void Cancel() const;

 private:
  friend class Context;
  Event(std::shared_ptr<ContextEngine> engine, std::shared_ptr<EventState> state)
      : engine_(std::move(engine)), state_(std::move(state)) {}

  std::shared_ptr<ContextEngine> engine_;
  std::shared_ptr<EventState> state_;
};

struct ContextStatistics {
  // Empty while the context has none.
  std::string device;
  // While it waits because no device is eligible: why.
  std::string blocked;
  uint64_t checkpoints = 0;
  uint32_t moves = 0;
  uint32_t recoveries = 0;
  // How often it was given a device whose worker it could not reach.
  uint32_t failed_connections = 0;
  // The commands since the last checkpoint, and their size with the data that they write.
  uint64_t log_commands = 0;
  uint64_t log_bytes = 0;
};

// One side of a copy of rows, which starts at the first byte of its array.
struct Pitched {
  DeviceArray array;
  uint64_t row_pitch;
  // A multiple of the row pitch.
  uint64_t slice_pitch;
};

// Thread-safe. Commands take effect in the order of their calls, which return without waiting for
// them, unless the queue is full. A call's own error means that nothing was queued. If a command
// fails later, so do all the commands after it and every further call, until Resume.
class Context {
 public:
  Context(Context&&) noexcept = default;
  Context& operator=(Context&&) noexcept;
  // Unfinished commands are cancelled, as they are when the Client is destroyed.
  ~Context();

  const std::string& id() const;

  // New arrays. Zeros needs no memory on the client.
  template <typename T>
  absl::StatusOr<DeviceArray> Zeros(Shape shape) {
    return Zeros({DtypeOf<T>(), std::move(shape)}, sizeof(T));
  }
  // The array has `element_bytes` for each element of the layout's shape.
  absl::StatusOr<DeviceArray> Zeros(Layout layout, uint64_t element_bytes);
  absl::StatusOr<DeviceArray> Upload(const Array& values);

  // The values are copied before the call returns.
  absl::StatusOr<Event> Write(const DeviceArray& to, const Array& values);
  // The two must not overlap.
  absl::StatusOr<Event> Copy(const DeviceArray& from, const DeviceArray& to);
  // Copies `slices` times `rows` rows of `row_bytes`. The two sides must share no byte.
  absl::StatusOr<Event> CopyRectangle(const Pitched& from, const Pitched& to, uint64_t row_bytes,
                                      uint64_t rows, uint64_t slices);
  // Repeats a value whose size is a power of two, up to 128 bytes.
  template <typename T>
  absl::StatusOr<Event> Fill(const DeviceArray& to,
                             const T& value) requires std::is_trivially_copyable_v<T> {
    return FillBytes(to, DtypeOf<T>(), {reinterpret_cast<const char*>(&value), sizeof value});
  }
  // The same for a value of this `dtype`, which is empty for raw bytes.
  absl::StatusOr<Event> FillBytes(const DeviceArray& to, const std::string& dtype,
                                  std::span<const char> pattern);
  // Of the request, only the kernel, the launch, the arguments and the symbols may be set. A
  // context's kernels are all OpenCL or all CUDA.
  absl::StatusOr<Event> Launch(const Request& launch);
  // For front ends that check their own arguments. Each binding that has a `buffer` gets the next
  // of `arrays`. Its `written` counts only if the kernel's signature does not tell.
  absl::StatusOr<Event> Launch(const Kernel& kernel, v1::Call call,
                               std::span<const DeviceArray> arrays);
  // Waits for a device to build a source whose target is not v1::KERNEL. If that fails, so does the
  // context, with the compiler's log.
  absl::StatusOr<v1::ProgramInterface> Build(const Kernel& program);

  // Waits for the array's values as the commands so far leave them.
  absl::StatusOr<Array> Read(const DeviceArray& from, absl::Time deadline = absl::InfiniteFuture());
  // The elements must stay in place until the event is done or the Context is destroyed.
  template <Elements Range>
  absl::StatusOr<Event> ReadInto(const DeviceArray& from,
                                 Range&& elements) requires std::ranges::borrowed_range<Range> {
    const auto bytes = std::as_writable_bytes(std::span(elements));
    return ReadBytes(from, DtypeOf<std::ranges::range_value_t<Range>>(),
                     {reinterpret_cast<char*>(bytes.data()), bytes.size()}, nullptr);
  }

  // Sends the queued commands now. Otherwise they go at the next wait, or within a few
  // milliseconds.
  void Flush();
  // Returns whether the queue has room by the deadline, so that the next call will not wait.
  bool AwaitRoom(absl::Time deadline);
  // Waits for all the commands so far.
  absl::Status Finish(absl::Time deadline = absl::InfiniteFuture());
  // Goes on after a command has failed, with every array as it was before that command, or else as
  // Zeros or Upload made it. Returns the error if that is not possible: after a cancellation, or a
  // replay that differed.
  absl::Status Resume();

  ContextStatistics statistics() const;

 private:
  friend class Client;
  explicit Context(std::shared_ptr<ContextEngine> engine) : engine_(std::move(engine)) {}

  absl::StatusOr<DeviceArray> Allocate(Layout layout, uint64_t size_bytes);
  absl::StatusOr<Event> WriteValues(const DeviceArray& to, const Array& values, bool initializes);
  // `owner`, if any, keeps `bytes` valid.
  absl::StatusOr<Event> ReadBytes(const DeviceArray& from, const std::string& dtype,
                                  std::span<char> bytes, std::shared_ptr<void> owner);

  std::shared_ptr<ContextEngine> engine_;
};

}  // namespace encke::client
