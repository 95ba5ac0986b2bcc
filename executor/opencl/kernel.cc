#include "executor/opencl/kernel.h"

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "base/clock.h"
#include "base/saturating.h"
#include "base/status.h"
#include "executor/failure.h"
#include "executor/geometry.h"
#include "executor/opencl/commands.h"
#include "executor/opencl/extras.h"
#include "executor/opencl/images.h"
#include "executor/opencl/parameters.h"
#include "proto/runtimes.h"

namespace encke::opencl {
namespace {

using executor::Geometry;
using executor::HostBuffer;
using executor::LaunchRefused;
using executor::Reporter;
using executor::RunTimes;
using executor::Sizes;

// What a step needs beside its buffers. The maps are by the position of the argument.
struct Prepared {
  Geometry geometry;
  Extras extras;
  std::map<int, Image> images;
  std::map<int, SamplerHandle> samplers;
};

class Kernel final : public executor::Kernel {
 public:
  Kernel(const Device& device, const v1::Program& program, ProgramHandle built, KernelHandle kernel,
         std::vector<Parameter> parameters)
      : device_(device),
        ported_(program.ported()),
        extras_(program.extras().begin(), program.extras().end()),
        program_(std::move(built)),
        kernel_(std::move(kernel)),
        parameters_(std::move(parameters)),
        max_group_size_(WorkGroupInfo<size_t>(CL_KERNEL_WORK_GROUP_SIZE)
                            .value_or(device.runtime().max_group_size())),
        // Queried before any argument is set, since local arguments would be counted too.
        static_local_bytes_(WorkGroupInfo<cl_ulong>(CL_KERNEL_LOCAL_MEM_SIZE).value_or(0)),
        required_local_(WorkGroupInfo<Sizes>(CL_KERNEL_COMPILE_WORK_GROUP_SIZE)) {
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

  // Checks a step and creates what it needs, before any part of its job has run.
  absl::StatusOr<Prepared> Prepare(const executor::Schedule::Step& step,
                                   std::span<const HostBuffer> buffers) const {
    const v1::Call& call = *step.call;
    ENCKE_TRY(CheckArguments(device_, parameters_, step, buffers));
    if (!ported_ && (!call.symbols().empty() || call.launch().shared_bytes() != 0)) {
      return LaunchRefused("symbols and dynamic shared memory are for CUDA kernels");
    }
    ENCKE_TRY(CheckLocalMemory(call));
    Prepared prepared;
    ENCKE_ASSIGN(prepared.geometry, ResolveGeometry(call.launch()));
    ENCKE_ASSIGN(prepared.extras, Extras::For(device_, extras_, call));
    for (int position = 0; position < call.bindings_size(); ++position) {
      const v1::Binding& binding = call.bindings(position);
      if (binding.has_sampler()) {
        ENCKE_ASSIGN(prepared.samplers[position], MakeSampler(device_, binding.sampler()));
      } else if (const auto slot = step.slots[position]; slot && binding.has_image()) {
        const HostBuffer& buffer = buffers[*slot];
        const cl_mem_flags access = parameters_[position].access.value_or(
            buffer.read_only ? CL_MEM_READ_ONLY : CL_MEM_READ_WRITE);
        ENCKE_ASSIGN(prepared.images[position],
                     Image::Make(device_, binding.image(), access, buffer.bytes.size()));
      }
    }
    return prepared;
  }

  // Records the launch's shape, and returns whether the runtime will have to compile for it.
  bool CompilesFor(const Geometry& geometry) {
    if (shapes_.size() == kMaxShapes) shapes_.clear();
    return device_.compiles_at_launch && shapes_.insert(ShapeOf(geometry)).second;
  }

  absl::Status SetArguments(const v1::Call& call, const executor::Slots& slots,
                            const Prepared& prepared, const Commands& commands) const {
    for (int position = 0; position < call.bindings_size(); ++position) {
      const v1::Binding& binding = call.bindings(position);
      cl_mem memory = commands.memory(slots[position]);
      cl_sampler sampler = nullptr;
      size_t size = sizeof(cl_mem);
      const void* value = &memory;
      if (binding.has_bytes()) {
        size = binding.bytes().size();
        value = binding.bytes().data();
      } else if (binding.has_local_bytes()) {
        size = binding.local_bytes();
        value = nullptr;
      } else if (binding.has_sampler()) {
        sampler = prepared.samplers.at(position).get();
        value = &sampler;
      } else if (prepared.images.contains(position)) {
        memory = prepared.images.at(position).handle();
      }
      const cl_int code = clSetKernelArg(kernel_.get(), position, size, value);
      if (code == CL_SUCCESS) continue;
      return Check(code, absl::StrCat("passing ", size, " bytes as ",
                                      DescribeArgument(position, parameters_[position], binding)));
    }
    return prepared.extras.Pass(kernel_.get(), call);
  }

  cl_kernel handle() const { return kernel_.get(); }

 private:
  // What PoCL compiles for: the local size, which it derives from the global size if none is
  // given, whether the grid is wide, and whether it has an offset.
  using Shape = std::tuple<bool, Sizes, bool, bool>;
  static constexpr size_t kMaxShapes = 1024;
  static constexpr uint64_t kWideGrid = 65535;

  static Shape ShapeOf(const Geometry& geometry) {
    return {geometry.local.has_value(), geometry.local.value_or(geometry.global),
            std::ranges::max(geometry.global) >= kWideGrid, geometry.offset != Sizes{}};
  }

  template <typename T>
  std::optional<T> WorkGroupInfo(cl_kernel_work_group_info name) const {
    return Query<T>(clGetKernelWorkGroupInfo, kernel_.get(), device_.id, name);
  }

  absl::StatusOr<Geometry> ResolveGeometry(const v1::Launch& launch) const {
    ENCKE_ASSIGN(Geometry geometry, executor::ReadGeometry(launch));
    if (!geometry.local) geometry.local = required_local_;
    if (!geometry.local && schema::MayHaveTooManyGroups(launch, device_.runtime())) {
      geometry.local = Sizes{schema::WidthOfOwnGroups(launch), 1, 1};
    }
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

  // Given too much local memory, some runtimes abort and others report only a lack of resources.
  absl::Status CheckLocalMemory(const v1::Call& call) const {
    uint64_t total_bytes = SaturatingAdd(static_local_bytes_, call.launch().shared_bytes());
    for (const v1::Binding& binding : call.bindings()) {
      total_bytes = SaturatingAdd(total_bytes, binding.local_bytes());
    }
    if (total_bytes <= device_.runtime().local_memory_bytes()) return absl::OkStatus();
    return LaunchRefused(
        "a group needs ", total_bytes, " bytes of local memory, of which the source declares ",
        static_local_bytes_, "; this device has ", device_.runtime().local_memory_bytes());
  }

  const Device& device_;
  const bool ported_;
  const std::vector<v1::Extra> extras_;
  ProgramHandle program_;
  KernelHandle kernel_;
  std::vector<Parameter> parameters_;
  uint64_t max_group_size_;
  uint64_t static_local_bytes_;
  std::optional<Sizes> required_local_;
  std::set<Shape> shapes_;
};

Kernel& KernelOf(const executor::Schedule::Step& step) {
  return static_cast<Kernel&>(*step.kernel);
}

}  // namespace

absl::StatusOr<RunTimes> RunSchedule(const Device& device, const executor::Schedule& schedule,
                                     std::span<HostBuffer> buffers, Reporter& reporter) {
  std::vector<Prepared> steps;
  for (const auto& step : schedule.steps()) {
    ENCKE_ASSIGN(steps.emplace_back(), KernelOf(step).Prepare(step, buffers));
  }
  Commands commands(device, buffers);
  ENCKE_TRY(commands.CopyIn());
  const absl::Time start = Now();
  bool first = true;
  bool compiled = false;
  const auto enqueue = [&](Kernel& kernel, const Geometry& geometry) {
    compiled |= kernel.CompilesFor(geometry);
    if (std::exchange(first, false)) {
      if (compiled && !device.runs_in_enqueue) {
        reporter.Preparing();
        return commands.LaunchWatched(kernel.handle(), geometry, reporter);
      }
      reporter.Started();
    }
    return commands.Launch(kernel.handle(), geometry);
  };
  const auto launch = [&](size_t i, const executor::Slots& slots) {
    Kernel& kernel = KernelOf(schedule.steps()[i]);
    ENCKE_TRY(kernel.SetArguments(*schedule.steps()[i].call, slots, steps[i], commands));
    for (const auto& [position, image] : steps[i].images) {
      ENCKE_TRY(image.FillFrom(device.queue.get(), commands.memory(slots[position])));
    }
    ENCKE_TRY(enqueue(kernel, steps[i].geometry));
    for (const auto& [position, image] : steps[i].images) {
      ENCKE_TRY(image.CopyTo(device.queue.get(), commands.memory(slots[position])));
    }
    return absl::OkStatus();
  };
  ENCKE_TRY(schedule.ForEachLaunch(launch));
  ENCKE_ASSIGN(RunTimes times, commands.CopyOutAndWait());
  for (const Prepared& step : steps) ENCKE_TRY(step.extras.CheckForFault(device));
  if (compiled) {
    times.build = std::max(0.0, SecondsSince(start) - times.run - times.transfer);
  } else {
    // The device is also occupied during the gaps between short launches.
    times.run = commands.span_seconds();
  }
  return times;
}

executor::KernelOrError MakeKernel(const Device& device, const v1::Program& program,
                                   ProgramHandle built, const std::string& name) {
  cl_int code = CL_SUCCESS;
  KernelHandle kernel(clCreateKernel(built.get(), name.c_str(), &code));
  ENCKE_TRY(Check(code, "creating the kernel"));
  ENCKE_ASSIGN(std::vector<Parameter> parameters, ReadParameters(kernel.get()));
  parameters.resize(parameters.size() - std::min<size_t>(parameters.size(), program.extras_size()));
  return std::make_unique<Kernel>(device, program, std::move(built), std::move(kernel),
                                  std::move(parameters));
}

}  // namespace encke::opencl
