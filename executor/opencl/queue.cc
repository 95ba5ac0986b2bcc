#include "executor/opencl/queue.h"

#include <algorithm>
#include <mutex>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/status.h"
#include "executor/opencl/launcher.h"

namespace encke::opencl {
namespace {

using executor::Reporter;
using executor::RunTimes;
using executor::View;

static_assert(std::is_same_v<size_t, executor::Sizes::value_type>);

// Runtimes hold memory for each queued launch, and set no limit of their own.
constexpr size_t kMaxQueuedLaunches = 256;

cl_ulong Timestamp(const EventHandle& event, cl_profiling_info moment) {
  return Query<cl_ulong>(clGetEventProfilingInfo, event.get(), moment).value_or(0);
}

double SecondsBetween(cl_ulong start_ns, cl_ulong end_ns) {
  return start_ns != 0 && end_ns > start_ns ? static_cast<double>(end_ns - start_ns) * 1e-9 : 0;
}

cl_int ErrorOf(const EventHandle& event) {
  const auto state = Query<cl_int>(clGetEventInfo, event.get(), CL_EVENT_COMMAND_EXECUTION_STATUS);
  return std::min(state.value_or(CL_INVALID_EVENT), CL_SUCCESS);
}

}  // namespace

class Queue::StartWatch {
 public:
  explicit StartWatch(Reporter& reporter) : reporter_(&reporter) {}

  // The runtime's thread holds a reference, since it may call after the job has ended.
  static void CL_CALLBACK OnRunning(cl_event /*event*/, cl_int /*state*/, void* reference) {
    const std::unique_ptr<std::shared_ptr<StartWatch>> watch(
        static_cast<std::shared_ptr<StartWatch>*>(reference));
    (*watch)->End();
  }

  // Reports the start, unless that has already been done.
  void End() {
    const std::lock_guard lock(mutex_);
    if (reporter_ != nullptr) std::exchange(reporter_, nullptr)->Started();
  }

 private:
  std::mutex mutex_;
  Reporter* reporter_;
};

Queue::Queue(const Device& device) : device_(device), queue_(device.queue.get()) {}
Queue::~Queue() = default;

std::span<char> Queue::IdleBytes(const View& view) const {
  const Memory& memory = Memory::Of(view);
  if (memory.in_place() == nullptr || memory.busy_until > waits_ || memory.image_is_newer()) {
    return {};
  }
  return {memory.in_place() + view.offset, view.size_bytes};
}

absl::StatusOr<cl_mem> Queue::Use(const View& view, bool written) {
  MarkBusy(Memory::Of(view));
  return Memory::Of(view).AsBuffer(written);
}

absl::Status Queue::NoteCopy(cl_int code, cl_event event, absl::string_view doing) {
  if (code == CL_SUCCESS) copies_.emplace_back(event);
  return launches_.empty() ? Check(code, doing) : CheckRun(code, doing);
}

absl::Status Queue::Write(const View& to, std::span<const char> bytes) {
  // Copying here spares waking the runtime's threads.
  if (const std::span<char> idle = IdleBytes(to); !idle.empty()) {
    CopyBytesTo(bytes, idle.data());
    return Memory::Of(to).AsBuffer(/*written=*/true).status();
  }
  ENCKE_ASSIGN(cl_mem buffer, Use(to, /*written=*/true));
  cl_event event = nullptr;
  const cl_int code = clEnqueueWriteBuffer(queue_, buffer, CL_FALSE, to.offset, to.size_bytes,
                                           bytes.data(), 0, nullptr, &event);
  return NoteCopy(code, event, "copying a buffer to the device");
}

absl::Status Queue::Read(const View& from, std::span<char> bytes) {
  Memory& memory = Memory::Of(from);
  if (memory.in_place() != nullptr && memory.in_place() + from.offset == bytes.data()) {
    return Use(from, /*written=*/false).status();
  }
  if (const std::span<char> idle = IdleBytes(from); !idle.empty()) {
    CopyBytesTo(idle, bytes.data());
    return absl::OkStatus();
  }
  // Some runtimes allocate only at first use. A job can run again after that has failed, as long as
  // no result has overwritten an input.
  if (!device_.shares_host_memory && !launches_.empty()) ENCKE_TRY(Wait());
  ENCKE_ASSIGN(cl_mem buffer, Use(from, /*written=*/false));
  cl_event event = nullptr;
  // Reading a buffer into its own host memory is allowed, and copies nothing if it is in place.
  const cl_int code = clEnqueueReadBuffer(queue_, buffer, CL_FALSE, from.offset, from.size_bytes,
                                          bytes.data(), 0, nullptr, &event);
  return NoteCopy(code, event, "reading the kernel's results");
}

absl::Status Queue::Copy(const View& from, const View& to) {
  ENCKE_ASSIGN(cl_mem source, Use(from, /*written=*/false));
  ENCKE_ASSIGN(cl_mem target, Use(to, /*written=*/true));
  cl_event event = nullptr;
  const cl_int code = clEnqueueCopyBuffer(queue_, source, target, from.offset, to.offset,
                                          to.size_bytes, 0, nullptr, &event);
  return NoteCopy(code, event, "copying a buffer on the device");
}

absl::Status Queue::CopyRectangle(const View& from, const View& to,
                                  const v1::Command::CopyRectangle& copy) {
  // Within one buffer, OpenCL takes only equal pitches, and runtimes differ on what overlaps.
  if (from.memory == to.memory) {
    ENCKE_ASSIGN(const executor::MemoryPtr staged,
                 Memory::Create(device_, from.size_bytes, executor::Writers::kAnyCommand));
    ENCKE_TRY(Copy(from, {staged, 0, from.size_bytes}));
    return CopyRectangle({staged, 0, from.size_bytes}, to, copy);
  }
  ENCKE_ASSIGN(cl_mem source, Use(from, /*written=*/false));
  ENCKE_ASSIGN(cl_mem target, Use(to, /*written=*/true));
  const executor::Sizes source_origin = {from.offset, 0, 0};
  const executor::Sizes target_origin = {to.offset, 0, 0};
  const executor::Sizes region = {copy.row_bytes(), copy.rows(), copy.slices()};
  cl_event event = nullptr;
  const cl_int code =
      clEnqueueCopyBufferRect(queue_, source, target, source_origin.data(), target_origin.data(),
                              region.data(), copy.from().row_pitch(), copy.from().slice_pitch(),
                              copy.to().row_pitch(), copy.to().slice_pitch(), 0, nullptr, &event);
  return NoteCopy(code, event, "copying a rectangle on the device");
}

absl::Status Queue::Fill(const View& to, std::span<const char> pattern) {
  ENCKE_ASSIGN(cl_mem buffer, Use(to, /*written=*/true));
  cl_event event = nullptr;
  const cl_int code = clEnqueueFillBuffer(queue_, buffer, pattern.data(), pattern.size(), to.offset,
                                          to.size_bytes, 0, nullptr, &event);
  return NoteCopy(code, event, "filling a buffer");
}

absl::StatusOr<executor::Launcher*> Queue::Prepare(const executor::Schedule& schedule,
                                                   std::span<const executor::KernelBuffer> buffers,
                                                   bool timed) {
  ENCKE_ASSIGN(auto launcher, Launcher::Create(*this, schedule, buffers, timed));
  return launchers_.emplace_back(std::move(launcher)).get();
}

absl::Status Queue::Enqueue(const Launch& launch, Reporter& reporter) {
  if (launches_.size() == kMaxQueuedLaunches) ENCKE_TRY(Wait());
  compiled_ |= launch.compiles;
  if (!first_enqueued_) {
    first_enqueued_ = Now();
    if (launch.compiles && !device_.runs_in_enqueue) {
      reporter.Preparing();
      return EnqueueWatched(launch, reporter);
    }
    reporter.Started();
  }
  return EnqueueAfter(launch, nullptr);
}

absl::Status Queue::EnqueueAfter(const Launch& launch, cl_event wait_for) {
  const executor::Geometry& geometry = launch.geometry;
  cl_event event = nullptr;
  const cl_int code = clEnqueueNDRangeKernel(
      queue_, launch.kernel, geometry.dimensions,
      geometry.offset == executor::Sizes{} ? nullptr : geometry.offset.data(),
      geometry.global.data(), geometry.local ? geometry.local->data() : nullptr,
      wait_for != nullptr ? 1 : 0, wait_for != nullptr ? &wait_for : nullptr, &event);
  if (code == CL_SUCCESS)
    launches_.push_back({EventHandle(event), launch.timed, launch.tuner, geometry.local});
  return Check(code, "launching the kernel");
}

// A user event delays the kernel until the callback is set, or it could run inside the enqueue.
absl::Status Queue::EnqueueWatched(const Launch& launch, Reporter& reporter) {
  cl_int code = CL_SUCCESS;
  const EventHandle wait_for(clCreateUserEvent(device_.context.get(), &code));
  ENCKE_TRY(Check(code, "making an event"));
  watch_ = std::make_shared<StartWatch>(reporter);
  absl::Status launched = EnqueueAfter(launch, wait_for.get());
  if (launched.ok()) {
    auto* reference = new std::shared_ptr(watch_);
    cl_event event = launches_.back().event.get();
    if (clSetEventCallback(event, CL_RUNNING, StartWatch::OnRunning, reference) != CL_SUCCESS) {
      StartWatch::OnRunning(event, CL_RUNNING, reference);
    }
  }
  launched.Update(Check(clSetUserEventStatus(wait_for.get(), CL_COMPLETE), "starting the kernel"));
  return launched;
}

void Queue::WaitForAllBut(size_t launches) {
  if (launches_.size() <= launches) return;
  clFlush(queue_);
  cl_event last = launches_[launches_.size() - launches - 1].event.get();
  clWaitForEvents(1, &last);
}

absl::Status Queue::Wait() {
  const cl_int finished = clFinish(queue_);
  ++waits_;
  const std::vector<EventHandle> copies = std::exchange(copies_, {});
  const std::vector<Queued> launches = std::exchange(launches_, {});
  ENCKE_TRY(CheckRun(finished, "running the kernel"));
  // Check the copies first, since a failed copy makes the launches after it fail too.
  for (const EventHandle& copy : copies) {
    ENCKE_TRY(CheckRun(ErrorOf(copy), "copying a buffer"));
    times_.transfer_seconds += SecondsBetween(Timestamp(copy, CL_PROFILING_COMMAND_START),
                                              Timestamp(copy, CL_PROFILING_COMMAND_END));
  }
  for (const auto& [launch, timed, tuner, local] : launches) {
    ENCKE_TRY(CheckRun(ErrorOf(launch), "running the kernel"));
    const cl_ulong start_ns = Timestamp(launch, CL_PROFILING_COMMAND_START);
    last_end_ns_ = std::max(start_ns, Timestamp(launch, CL_PROFILING_COMMAND_END));
    if (!first_start_ns_) first_start_ns_ = start_ns;
    times_.run_seconds += SecondsBetween(start_ns, last_end_ns_);
    if (tuner != nullptr) tuner->Record(local, SecondsBetween(start_ns, last_end_ns_));
    if (timed) times_.launches.push_back({start_ns, last_end_ns_});
  }
  if (!launches.empty() && launches.back().tuner != nullptr) {
    times_.tuned_local_size = launches.back().tuner->Describe();
  }
  return absl::OkStatus();
}

absl::StatusOr<RunTimes> Queue::Finish() {
  absl::Status status = Wait();
  if (watch_) std::exchange(watch_, nullptr)->End();
  for (const auto& launcher : std::exchange(launchers_, {})) {
    if (status.ok()) status = launcher->CheckForFault();
  }
  RunTimes times = std::exchange(times_, {});
  const std::optional<absl::Time> start = std::exchange(first_enqueued_, std::nullopt);
  const cl_ulong first_start_ns = std::exchange(first_start_ns_, std::nullopt).value_or(0);
  if (std::exchange(compiled_, false) && start) {
    times.build_seconds =
        std::max(0.0, SecondsSince(*start) - times.run_seconds - times.transfer_seconds);
  } else {
    // The device is also occupied during the gaps between short launches.
    times.run_seconds = SecondsBetween(first_start_ns, last_end_ns_);
  }
  ENCKE_TRY(status);
  return times;
}

}  // namespace encke::opencl
