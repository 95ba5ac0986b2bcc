#include "executor/opencl/kernel.h"

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "base/saturating.h"
#include "base/status.h"
#include "executor/failure.h"
#include "executor/opencl/compiler.h"
#include "executor/opencl/extras.h"
#include "proto/defects.h"
#include "proto/ports.h"
#include "proto/runtimes.h"

namespace encke::opencl {

using executor::Geometry;
using executor::LaunchRefused;
using executor::Sizes;

executor::KernelOrError Kernel::Create(const Device& device, const v1::Program& program,
                                       ProgramHandle built, const std::string& name) {
  cl_int code = CL_SUCCESS;
  KernelHandle kernel(clCreateKernel(built.get(), name.c_str(), &code));
  ENCKE_TRY(opencl::Check(code, "creating the kernel"));
  ENCKE_ASSIGN(std::vector<Parameter> parameters, ReadParameters(kernel.get()));
  if (std::cmp_less(parameters.size(), program.extras_size())) {
    return executor::WrongArgumentCount(parameters.size(), program.extras_size());
  }
  return std::make_unique<Kernel>(device, program, std::move(built), std::move(kernel),
                                  std::move(parameters));
}

Kernel::Kernel(const Device& device, const v1::Program& program, ProgramHandle built,
               KernelHandle kernel, std::vector<Parameter> parameters)
    : device_(device),
      ported_(program.ported()),
      loops_over_threads_(program.loops_over_threads()),
      ignores_groups_(program.ignores_groups()),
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
  // XRT gives 0 if the binary states no limit.
  if (max_group_size_ == 0) max_group_size_ = device.runtime().max_group_size();
  if (ported_ && schema::Mentions(program, schema::kNarrowIndexes)) {
    wide_program_ = program;
    absl::StrReplaceAll({{schema::kNarrowIndexes, schema::kWideIndexes}},
                        wide_program_->mutable_files(0)->mutable_text());
  }
}

absl::StatusOr<Kernel*> Kernel::For(const v1::Launch& launch,
                                    std::span<const executor::KernelBuffer> buffers) {
  const auto is_large = [](uint64_t size) { return size > INT32_MAX; };
  const auto size_of = [](const executor::KernelBuffer& buffer) { return buffer.view.size_bytes; };
  if (!wide_program_ || (std::ranges::none_of(buffers, is_large, size_of) &&
                         std::ranges::none_of(launch.global(), is_large) &&
                         std::ranges::none_of(extras_, is_large, &v1::Extra::size_bytes))) {
    return this;
  }
  if (wide_ == nullptr) {
    ENCKE_ASSIGN(ProgramHandle built, Compiler(device_).Compile(*wide_program_, {}));
    const std::string name = QueryText(clGetKernelInfo, kernel_.get(), CL_KERNEL_FUNCTION_NAME);
    ENCKE_ASSIGN(wide_, Create(device_, *wide_program_, std::move(built), name));
  }
  return static_cast<Kernel*>(wide_.get());
}

absl::StatusOr<std::string> Kernel::Export() const {
  // For a binary, PoCL would compile every other kernel too. It keeps a cache of its own.
  if (device_.compiles_at_launch &&
      Query<size_t>(clGetProgramInfo, program_.get(), CL_PROGRAM_NUM_KERNELS) > 1) {
    return "";
  }
  std::string binary(
      Query<size_t>(clGetProgramInfo, program_.get(), CL_PROGRAM_BINARY_SIZES).value_or(0), '\0');
  if (binary.empty()) return absl::UnimplementedError("the runtime gives no binary");
  char* destination = binary.data();
  ENCKE_TRY(opencl::Check(clGetProgramInfo(program_.get(), CL_PROGRAM_BINARIES, sizeof destination,
                                           &destination, nullptr),
                          "fetching the binary"));
  return binary;
}

std::span<const v1::Extra> Kernel::UnboundExtras(const v1::Call& call) const {
  const size_t unbound =
      parameters_.size() - std::min<size_t>(parameters_.size(), call.bindings_size());
  const auto is_bindable = [](const v1::Extra& extra) {
    return extra.kind() >= v1::Extra::VARIABLE;
  };
  const std::span<const v1::Extra> rest(std::ranges::find_if_not(extras_, is_bindable),
                                        extras_.end());
  return rest.size() == unbound ? rest : extras_;
}

absl::StatusOr<Geometry> Kernel::Check(const executor::Schedule::Step& step,
                                       std::span<const executor::KernelBuffer> buffers) const {
  const v1::Call& call = *step.call;
  ENCKE_TRY(CheckArguments(
      device_, std::span(parameters_).first(parameters_.size() - UnboundExtras(call).size()), step,
      buffers));
  if (!ported_ && (!call.symbols().empty() || call.launch().shared_bytes() != 0)) {
    return LaunchRefused("symbols and dynamic shared memory are for CUDA kernels");
  }
  ENCKE_TRY(CheckLocalMemory(call));
  return ResolveGeometry(call.launch());
}

bool Kernel::CompilesFor(const Geometry& geometry) {
  constexpr size_t kMaxShapes = 1024;
  constexpr uint64_t kWideGrid = 65535;
  if (!device_.compiles_at_launch) return false;
  if (shapes_.size() == kMaxShapes) shapes_.clear();
  return shapes_
      .insert({geometry.local.has_value(), geometry.local.value_or(geometry.global),
               std::ranges::max(geometry.global) >= kWideGrid, geometry.offset != Sizes{}})
      .second;
}

executor::LocalSizeTuner* Kernel::TunerFor(const Geometry& geometry) {
  constexpr size_t kMaxTuners = 256;
  // About what PoCL takes to compile a small kernel for another local size.
  constexpr double kShapeBuildSeconds = 0.1;
  if (!ignores_groups_ || geometry.local) return nullptr;
  auto found = tuners_.find(geometry.global);
  if (found == tuners_.end()) {
    if (tuners_.size() == kMaxTuners) return nullptr;
    std::vector<Sizes> candidates = executor::LocalSizeTuner::CandidatesFor(
        geometry.global, max_group_size_, device_.description.compute_units());
    std::erase_if(candidates, [&](const Sizes& local) {
      return !executor::CheckGroups(geometry.global, local, device_.runtime(), max_group_size_)
                  .ok();
    });
    found = tuners_.try_emplace(geometry.global).first;
    if (!candidates.empty()) {
      found->second.emplace(std::move(candidates),
                            device_.compiles_at_launch ? kShapeBuildSeconds : 0);
    }
  }
  auto& tuner = found->second;
  return tuner ? &*tuner : nullptr;
}

absl::StatusOr<Geometry> Kernel::ResolveGeometry(const v1::Launch& launch) const {
  ENCKE_ASSIGN(Geometry geometry, executor::ReadGeometry(launch));
  if (!geometry.local) geometry.local = required_local_;
  if (loops_over_threads_) return WithOneItemPerBlock(geometry);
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

absl::StatusOr<Geometry> Kernel::WithOneItemPerBlock(Geometry geometry) const {
  if (!geometry.local) return LaunchRefused("the kernel needs --block");
  Sizes& block = *geometry.local;
  ENCKE_TRY(
      executor::CheckGroups(geometry.global, block, device_.runtime(), schema::kMaxBlockThreads));
  for (size_t axis = 0; axis < block.size(); ++axis) {
    geometry.global[axis] /= block[axis];
    geometry.offset[axis] = std::exchange(block[axis], 1) - 1;
  }
  return geometry;
}

// Given too much local memory, some runtimes abort and others report only a lack of resources.
absl::Status Kernel::CheckLocalMemory(const v1::Call& call) const {
  uint64_t total_bytes = SaturatingAdd(static_local_bytes_, call.launch().shared_bytes());
  for (const v1::Binding& binding : call.bindings()) {
    total_bytes = SaturatingAdd(total_bytes, binding.local_bytes());
  }
  for (const v1::Extra& extra : extras_) {
    if (extra.kind() != v1::Extra::LANES) continue;
    total_bytes = SaturatingAdd(total_bytes, LocalBytesOf(extra, call.launch()));
  }
  if (total_bytes <= device_.runtime().local_memory_bytes()) return absl::OkStatus();
  return LaunchRefused("a group needs ", total_bytes,
                       " bytes of local memory, of which the source declares ", static_local_bytes_,
                       "; this device has ", device_.runtime().local_memory_bytes());
}

}  // namespace encke::opencl
