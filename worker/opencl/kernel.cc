#include "worker/opencl/kernel.h"

#include <algorithm>
#include <set>
#include <vector>

#include "base/clock.h"
#include "base/status.h"
#include "worker/executor/failure.h"
#include "worker/executor/geometry.h"
#include "worker/opencl/commands.h"
#include "worker/opencl/parameters.h"

namespace encke::opencl {
namespace {

using executor::Geometry;
using executor::HostBuffer;
using executor::LaunchRefused;
using executor::Reporter;
using executor::RunTimes;
using executor::Sizes;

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

  // Checks a step before anything of its job has run.
  absl::StatusOr<Geometry> Prepare(const executor::Schedule::Step& step,
                                   std::span<const HostBuffer> buffers) const {
    ENCKE_TRY(CheckArguments(device_, parameters_, step, buffers));
    ENCKE_TRY(CheckLocalMemory(*step.call));
    return Fit(step.call->launch());
  }

  // Notes that the kernel is launched so, and tells whether the runtime will compile for it.
  bool CompilesFor(const Geometry& geometry) {
    if (shapes_.size() == kMaxShapes) shapes_.clear();
    return device_.compiles_at_launch && shapes_.insert(ShapeOf(geometry)).second;
  }

  absl::Status SetArguments(const v1::Call& call, const executor::Slots& slots,
                            const Commands& commands) const {
    for (int position = 0; position < call.bindings_size(); ++position) {
      const v1::Binding& binding = call.bindings(position);
      cl_mem memory = commands.memory(slots[position]);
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

  cl_kernel handle() const { return kernel_.get(); }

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

Kernel& KernelOf(const executor::Schedule::Step& step) {
  return static_cast<Kernel&>(*step.kernel);
}

}  // namespace

absl::StatusOr<RunTimes> RunSchedule(const Device& device, const executor::Schedule& schedule,
                                     std::span<HostBuffer> buffers, Reporter& reporter) {
  std::vector<Geometry> geometries;
  for (const auto& step : schedule.steps()) {
    ENCKE_ASSIGN(geometries.emplace_back(), KernelOf(step).Prepare(step, buffers));
  }
  Commands commands(device, buffers);
  ENCKE_TRY(commands.CopyIn());
  const absl::Time start = Now();
  bool first = true;
  bool compiled = false;
  const auto launch = [&](size_t i, const executor::Slots& slots) {
    Kernel& kernel = KernelOf(schedule.steps()[i]);
    ENCKE_TRY(kernel.SetArguments(*schedule.steps()[i].call, slots, commands));
    compiled |= kernel.CompilesFor(geometries[i]);
    if (std::exchange(first, false)) {
      if (compiled && !device.runs_in_enqueue) {
        reporter.Preparing();
        return commands.LaunchWatched(kernel.handle(), geometries[i], reporter);
      }
      reporter.Started();
    }
    return commands.Launch(kernel.handle(), geometries[i]);
  };
  ENCKE_TRY(schedule.ForEachLaunch(launch));
  ENCKE_ASSIGN(RunTimes times, commands.CopyOutAndWait());
  if (compiled) {
    times.build = std::max(0.0, SecondsSince(start) - times.run - times.transfer);
  } else {
    // The gaps between short launches hold the device too.
    times.run = commands.span_seconds();
  }
  return times;
}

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
