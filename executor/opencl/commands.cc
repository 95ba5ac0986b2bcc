#include "executor/opencl/commands.h"

#include <algorithm>
#include <mutex>
#include <numeric>

#include "base/status.h"
#include "base/units.h"

namespace encke::opencl {
namespace {

using executor::Geometry;
using executor::HostBuffer;
using executor::Reporter;
using executor::RunTimes;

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

class Commands::StartWatch {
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

// After an error, commands may still be using the host's memory.
Commands::~Commands() {
  if (!finished_) clFinish(queue_);
  if (watch_) watch_->End();
}

absl::Status Commands::CopyIn() {
  for (size_t position = 0; position < buffers_.size(); ++position) {
    HostBuffer& buffer = buffers_[position];
    if (buffer.bytes.empty()) continue;
    if (buffer.block) {
      memory_[position] = buffer.block;
      continue;
    }
    ENCKE_ASSIGN(memory_[position], Upload(buffer));
    if (buffer.retain && !device_.shares_host_memory) buffer.block = memory_[position];
  }
  return absl::OkStatus();
}

absl::StatusOr<MemoryHandle> Commands::Upload(const HostBuffer& buffer) {
  const bool in_place = device_.shares_host_memory;
  // A later job may write what stays on the device.
  cl_mem_flags flags =
      buffer.read_only && (in_place || !buffer.retain) ? CL_MEM_READ_ONLY : CL_MEM_READ_WRITE;
  if (in_place) flags |= CL_MEM_USE_HOST_PTR | CL_MEM_HOST_READ_ONLY;
  const size_t size = buffer.bytes.size();
  cl_int code = CL_SUCCESS;
  MemoryHandle memory(clCreateBuffer(device_.context.get(), flags, size,
                                     in_place ? buffer.bytes.data() : nullptr, &code));
  if (code != CL_SUCCESS) return Check(code, absl::StrCat("allocating ", FormatBytes(size)));
  if (in_place) return memory;

  cl_event event = nullptr;
  // The widest pattern that divides the size: some runtimes fill one pattern at a time.
  static constexpr std::array<char, 128> kZeros{};
  code = buffer.zeros
             ? clEnqueueFillBuffer(queue_, memory.get(), kZeros.data(),
                                   std::gcd(size, kZeros.size()), 0, size, 0, nullptr, &event)
             : clEnqueueWriteBuffer(queue_, memory.get(), CL_FALSE, 0, size, buffer.bytes.data(), 0,
                                    nullptr, &event);
  if (code != CL_SUCCESS) {
    return Check(code, absl::StrCat("copying ", FormatBytes(size), " to the device"));
  }
  copies_.emplace_back(event);
  if (!buffer.zeros) times_.uploaded_bytes += size;
  return memory;
}

absl::Status Commands::Launch(cl_kernel kernel, const Geometry& geometry, cl_event wait_for) {
  if (launches_.size() == kMaxQueuedLaunches) ENCKE_TRY(Await());
  cl_event event = nullptr;
  const cl_int code = clEnqueueNDRangeKernel(
      queue_, kernel, geometry.dimensions,
      geometry.offset == executor::Sizes{} ? nullptr : geometry.offset.data(),
      geometry.global.data(), geometry.local ? geometry.local->data() : nullptr,
      wait_for != nullptr ? 1 : 0, wait_for != nullptr ? &wait_for : nullptr, &event);
  launches_.emplace_back(event);
  return Check(code, "launching the kernel");
}

// A user event delays the kernel until the callback is set, or it could run inside the enqueue.
absl::Status Commands::LaunchWatched(cl_kernel kernel, const Geometry& geometry,
                                     Reporter& reporter) {
  cl_int code = CL_SUCCESS;
  const EventHandle wait_for(clCreateUserEvent(device_.context.get(), &code));
  ENCKE_TRY(Check(code, "making an event"));
  watch_ = std::make_shared<StartWatch>(reporter);
  absl::Status launched = Launch(kernel, geometry, wait_for.get());
  if (launched.ok()) {
    auto* reference = new std::shared_ptr(watch_);
    if (clSetEventCallback(launches_.back().get(), CL_RUNNING, StartWatch::OnRunning, reference) !=
        CL_SUCCESS) {
      StartWatch::OnRunning(launches_.back().get(), CL_RUNNING, reference);
    }
  }
  launched.Update(Check(clSetUserEventStatus(wait_for.get(), CL_COMPLETE), "starting the kernel"));
  return launched;
}

absl::Status Commands::Await() {
  ENCKE_TRY(CheckRun(clFinish(queue_), "running the kernel"));
  // Check the copies first, since a failed copy makes the launches after it fail too.
  for (const EventHandle& copy : std::exchange(copies_, {})) {
    ENCKE_TRY(CheckRun(ErrorOf(copy), "copying a buffer"));
    times_.transfer += SecondsBetween(Timestamp(copy, CL_PROFILING_COMMAND_START),
                                      Timestamp(copy, CL_PROFILING_COMMAND_END));
  }
  for (const EventHandle& launch : std::exchange(launches_, {})) {
    ENCKE_TRY(CheckRun(ErrorOf(launch), "running the kernel"));
    const cl_ulong start_ns = Timestamp(launch, CL_PROFILING_COMMAND_START);
    last_end_ns_ = Timestamp(launch, CL_PROFILING_COMMAND_END);
    if (!first_start_ns_) first_start_ns_ = start_ns;
    times_.run += SecondsBetween(start_ns, last_end_ns_);
  }
  return absl::OkStatus();
}

absl::StatusOr<RunTimes> Commands::CopyOutAndWait() {
  // Some runtimes allocate only at first use. The job can run again after that has failed, as long
  // as no result has overwritten an input.
  if (!device_.shares_host_memory) ENCKE_TRY(Await());
  for (size_t position = 0; position < buffers_.size(); ++position) {
    HostBuffer& buffer = buffers_[position];
    if (!buffer.copy_back || device_.writes_in_place) continue;
    buffer.overwritten = true;
    // Reading a buffer into its own host memory is allowed, and copies nothing if it is in place.
    cl_event event = nullptr;
    ENCKE_TRY(
        CheckRun(clEnqueueReadBuffer(queue_, memory(position), CL_FALSE, 0, buffer.bytes.size(),
                                     buffer.bytes.data(), 0, nullptr, &event),
                 "reading the kernel's results"));
    copies_.emplace_back(event);
  }
  finished_ = true;
  ENCKE_TRY(Await());
  return times_;
}

double Commands::span_seconds() const {
  return SecondsBetween(first_start_ns_.value_or(0), last_end_ns_);
}

}  // namespace encke::opencl
