#include "worker/opencl/kernel.h"

#include <algorithm>
#include <mutex>
#include <numeric>
#include <set>
#include <vector>

#include "base/clock.h"
#include "base/status.h"
#include "worker/executor/failure.h"
#include "worker/executor/geometry.h"
#include "worker/opencl/parameters.h"

namespace encke::opencl {
namespace {

using executor::Geometry;
using executor::HostBuffer;
using executor::LaunchRefused;
using executor::Reporter;
using executor::RunTimes;
using executor::Sizes;

static_assert(std::is_same_v<size_t, Sizes::value_type>);

double DeviceSeconds(const EventHandle& event) {
  const auto start =
      Query<cl_ulong>(clGetEventProfilingInfo, event.get(), CL_PROFILING_COMMAND_START);
  const auto end = Query<cl_ulong>(clGetEventProfilingInfo, event.get(), CL_PROFILING_COMMAND_END);
  return start && end && *end > *start ? static_cast<double>(*end - *start) * 1e-9 : 0;
}

// Reports the moment at which a kernel starts, for a runtime that compiles after the enqueue.
class StartWatch {
 public:
  explicit StartWatch(Reporter& reporter) : reporter_(&reporter) {}

  // The runtime's thread holds a reference, since it may call after the job has ended.
  static void CL_CALLBACK OnRunning(cl_event /*event*/, cl_int /*state*/, void* reference) {
    const std::unique_ptr<std::shared_ptr<StartWatch>> watch(
        static_cast<std::shared_ptr<StartWatch>*>(reference));
    (*watch)->End();
  }

  // Reports the start if that is still due.
  void End() {
    const std::lock_guard lock(mutex_);
    if (reporter_ != nullptr) std::exchange(reporter_, nullptr)->Started();
  }

 private:
  std::mutex mutex_;
  Reporter* reporter_;
};

// The commands of one job. None blocks: the queue is in order, and is waited for once.
class Commands {
 public:
  Commands(const Device& device, std::span<const HostBuffer> buffers)
      : device_(device), queue_(device.queue.get()), buffers_(buffers), memory_(buffers.size()) {}

  // After an error, commands may still be using the host's memory.
  ~Commands() {
    if (!finished_) clFinish(queue_);
    if (watch_) watch_->End();
  }

  // Null for a binding that has no bytes.
  cl_mem memory(size_t position) const { return memory_[position].get(); }

  absl::Status CopyIn() {
    for (size_t position = 0; position < buffers_.size(); ++position) {
      if (!buffers_[position].bytes.empty()) {
        ENCKE_ASSIGN(memory_[position], Upload(buffers_[position]));
      }
    }
    return absl::OkStatus();
  }

  absl::Status Launch(cl_kernel kernel, const Geometry& geometry, cl_event gate = nullptr) {
    cl_event event = nullptr;
    const cl_int code =
        clEnqueueNDRangeKernel(queue_, kernel, geometry.dimensions, nullptr, geometry.global.data(),
                               geometry.local ? geometry.local->data() : nullptr,
                               gate != nullptr ? 1 : 0, gate != nullptr ? &gate : nullptr, &event);
    launch_.reset(event);
    return Check(code, "launching the kernel");
  }

  // A gate holds the kernel back until it is watched, or else it could run inside the enqueue.
  absl::Status LaunchWatched(cl_kernel kernel, const Geometry& geometry, Reporter& reporter) {
    cl_int code = CL_SUCCESS;
    const EventHandle gate(clCreateUserEvent(device_.context.get(), &code));
    ENCKE_TRY(Check(code, "making an event"));
    watch_ = std::make_shared<StartWatch>(reporter);
    absl::Status launched = Launch(kernel, geometry, gate.get());
    if (launched.ok()) {
      auto* reference = new std::shared_ptr(watch_);
      if (clSetEventCallback(launch_.get(), CL_RUNNING, StartWatch::OnRunning, reference) !=
          CL_SUCCESS) {
        StartWatch::OnRunning(launch_.get(), CL_RUNNING, reference);
      }
    }
    launched.Update(Check(clSetUserEventStatus(gate.get(), CL_COMPLETE), "starting the kernel"));
    return launched;
  }

  absl::StatusOr<RunTimes> CopyOutAndWait() {
    for (size_t position = 0; position < buffers_.size(); ++position) {
      const HostBuffer& buffer = buffers_[position];
      if (!buffer.copy_back || device_.writes_in_place) continue;
      // Reading a buffer into its own host memory is allowed, and copies nothing if it is in place.
      cl_event event = nullptr;
      ENCKE_TRY(
          CheckRun(clEnqueueReadBuffer(queue_, memory(position), CL_FALSE, 0, buffer.bytes.size(),
                                       buffer.bytes.data(), 0, nullptr, &event),
                   "reading the kernel's results"));
      copies_.emplace_back(event);
    }
    finished_ = true;
    ENCKE_TRY(CheckRun(clFinish(queue_), "running the kernel"));
    ENCKE_TRY(CheckRun(Outcome(launch_), "running the kernel"));
    RunTimes times{.run = DeviceSeconds(launch_)};
    for (const EventHandle& copy : copies_) {
      ENCKE_TRY(CheckRun(Outcome(copy), "copying a buffer"));
      times.transfer += DeviceSeconds(copy);
    }
    return times;
  }

 private:
  static cl_int Outcome(const EventHandle& event) {
    const auto state =
        Query<cl_int>(clGetEventInfo, event.get(), CL_EVENT_COMMAND_EXECUTION_STATUS);
    return std::min(state.value_or(CL_INVALID_EVENT), CL_SUCCESS);
  }

  absl::StatusOr<MemoryHandle> Upload(const HostBuffer& buffer) {
    const bool in_place = device_.shares_host_memory;
    cl_mem_flags flags = buffer.read_only ? CL_MEM_READ_ONLY : CL_MEM_READ_WRITE;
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
               : clEnqueueWriteBuffer(queue_, memory.get(), CL_FALSE, 0, size, buffer.bytes.data(),
                                      0, nullptr, &event);
    if (code != CL_SUCCESS) {
      return Check(code, absl::StrCat("copying ", FormatBytes(size), " to the device"));
    }
    copies_.emplace_back(event);
    return memory;
  }

  const Device& device_;
  cl_command_queue queue_;
  std::span<const HostBuffer> buffers_;
  std::vector<MemoryHandle> memory_;
  std::vector<EventHandle> copies_;
  EventHandle launch_;
  std::shared_ptr<StartWatch> watch_;
  bool finished_ = false;
};

class Kernel final : public executor::Kernel {
 public:
  Kernel(const Device& device, ProgramHandle program, KernelHandle kernel,
         std::vector<Parameter> parameters)
      : device_(device),
        program_(std::move(program)),
        kernel_(std::move(kernel)),
        parameters_(std::move(parameters)),
        max_group_size_(
            Fact<size_t>(CL_KERNEL_WORK_GROUP_SIZE).value_or(device.runtime().max_group_size())),
        // Asked before any argument is set, since those would count too.
        static_local_bytes_(Fact<cl_ulong>(CL_KERNEL_LOCAL_MEM_SIZE).value_or(0)),
        required_local_(Fact<Sizes>(CL_KERNEL_COMPILE_WORK_GROUP_SIZE)) {
    if (required_local_ == Sizes{}) required_local_.reset();
  }

  absl::StatusOr<std::string> Export() const override {
    std::string binary(
        Query<size_t>(clGetProgramInfo, program_.get(), CL_PROGRAM_BINARY_SIZES).value_or(0), '\0');
    if (binary.empty()) return absl::UnimplementedError("the runtime gives no binary");
    char* destination = binary.data();
    ENCKE_TRY(Check(clGetProgramInfo(program_.get(), CL_PROGRAM_BINARIES, sizeof destination,
                                     &destination, nullptr),
                    "fetching the binary"));
    return binary;
  }

  absl::StatusOr<RunTimes> Run(const v1::Call& call, std::span<const HostBuffer> buffers,
                               Reporter& reporter) override {
    ENCKE_TRY(CheckArguments(device_, parameters_, call, buffers));
    ENCKE_TRY(CheckLocalMemory(call));
    ENCKE_ASSIGN(const Geometry geometry, Fit(call.launch()));
    Commands commands(device_, buffers);
    ENCKE_TRY(commands.CopyIn());
    ENCKE_TRY(SetArguments(call, commands));
    if (shapes_.size() == kMaxShapes) shapes_.clear();
    const bool compiles = device_.compiles_at_launch && shapes_.insert(ShapeOf(geometry)).second;
    const absl::Time start = Now();
    if (compiles && !device_.runs_in_enqueue) {
      reporter.Preparing();
      ENCKE_TRY(commands.LaunchWatched(kernel_.get(), geometry, reporter));
    } else {
      reporter.Started();
      ENCKE_TRY(commands.Launch(kernel_.get(), geometry));
    }
    ENCKE_ASSIGN(RunTimes times, commands.CopyOutAndWait());
    if (compiles) times.build = std::max(0.0, SecondsSince(start) - times.run - times.transfer);
    return times;
  }

 private:
  // What PoCL compiles for: the local size, which it derives from the global size if none is
  // given, and whether the grid is wide.
  using Shape = std::tuple<bool, Sizes, bool>;
  static constexpr size_t kMaxShapes = 1024;
  static constexpr uint64_t kWideGrid = 65535;

  static Shape ShapeOf(const Geometry& geometry) {
    return {geometry.local.has_value(), geometry.local.value_or(geometry.global),
            std::ranges::max(geometry.global) >= kWideGrid};
  }

  template <typename T>
  std::optional<T> Fact(cl_kernel_work_group_info name) const {
    return Query<T>(clGetKernelWorkGroupInfo, kernel_.get(), device_.id, name);
  }

  absl::StatusOr<Geometry> Fit(const v1::Launch& launch) const {
    ENCKE_ASSIGN(Geometry geometry, executor::ReadGeometry(launch));
    if (!geometry.local) geometry.local = required_local_;
    if (!geometry.local) return geometry;
    const Sizes local = *geometry.local;
    if (required_local_ && local != *required_local_) {
      return LaunchRefused("the kernel requires the local size ",
                           executor::FormatSizes(*required_local_), ", not ",
                           executor::FormatSizes(local));
    }
    ENCKE_TRY(executor::CheckGroups(geometry.global, local, device_.runtime(), max_group_size_));
    return geometry;
  }

  // Some runtimes abort on too much, and others blame it on resources in general.
  absl::Status CheckLocalMemory(const v1::Call& call) const {
    uint64_t total_bytes = static_local_bytes_;
    for (const v1::Binding& binding : call.bindings()) {
      total_bytes += std::min(binding.local_bytes(), UINT64_MAX - total_bytes);
    }
    if (total_bytes <= device_.runtime().local_memory_bytes()) return absl::OkStatus();
    return LaunchRefused(
        "a group needs ", total_bytes, " bytes of local memory, of which the source declares ",
        static_local_bytes_, "; this device has ", device_.runtime().local_memory_bytes());
  }

  absl::Status SetArguments(const v1::Call& call, const Commands& commands) const {
    for (int position = 0; position < call.bindings_size(); ++position) {
      const v1::Binding& binding = call.bindings(position);
      cl_mem memory = commands.memory(binding.has_same_as() ? binding.same_as() : position);
      size_t size = sizeof(cl_mem);
      const void* value = &memory;
      if (binding.has_bytes()) {
        size = binding.bytes().size();
        value = binding.bytes().data();
      } else if (binding.has_local_bytes()) {
        size = binding.local_bytes();
        value = nullptr;
      }
      const cl_int code = clSetKernelArg(kernel_.get(), position, size, value);
      if (code == CL_SUCCESS) continue;
      return Check(code, absl::StrCat("passing ", size, " bytes as ",
                                      DescribeArgument(position, parameters_[position], binding)));
    }
    return absl::OkStatus();
  }

  const Device& device_;
  ProgramHandle program_;
  KernelHandle kernel_;
  std::vector<Parameter> parameters_;
  uint64_t max_group_size_;
  uint64_t static_local_bytes_;
  std::optional<Sizes> required_local_;
  // Those that have been launched.
  std::set<Shape> shapes_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<executor::Kernel>> MakeKernel(const Device& device,
                                                             ProgramHandle program,
                                                             const std::string& name) {
  cl_int code = CL_SUCCESS;
  KernelHandle kernel(clCreateKernel(program.get(), name.c_str(), &code));
  ENCKE_TRY(Check(code, "creating the kernel"));
  ENCKE_ASSIGN(std::vector<Parameter> parameters, ReadParameters(kernel.get()));
  return std::make_unique<Kernel>(device, std::move(program), std::move(kernel),
                                  std::move(parameters));
}

}  // namespace encke::opencl
