#include "kernels/launch.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/units.h"
#include "kernels/arrays.h"

namespace encke::kernels {
namespace {

using Sizes = google::protobuf::RepeatedField<uint64_t>;

constexpr int kMaxDimensions = 3;
constexpr uint64_t kMaxWorkItems = uint64_t{1} << 62;

std::string Commas(const Sizes& sizes) { return absl::StrJoin(sizes, ","); }

uint64_t Along(const Sizes& sizes, int dimension) {
  return dimension < sizes.size() ? sizes[dimension] : 1;
}

absl::Status TooManyItems() {
  return Invalid("the launch has more than 2^62 work-items: check its sizes");
}

absl::Status CheckSizes(const char* option, const Sizes& sizes) {
  if (sizes.size() > kMaxDimensions) {
    return Invalid(option, " has ", sizes.size(), " dimensions: give X[,Y[,Z]]");
  }
  if (std::ranges::count(sizes, 0) > 0) {
    return Invalid(option, " ", Commas(sizes), " has a size of zero: each must be at least 1");
  }
  return absl::OkStatus();
}

absl::Status FromGrid(const v1::Launch& given, v1::Launch& launch) {
  if (!given.global().empty() || !given.local().empty() || given.local_auto()) {
    return Invalid("give --global and --local, or --grid and --block, but not some of each");
  }
  if (given.grid().empty()) return Invalid("--block needs --grid, the number of blocks");
  if (given.block().empty()) return Invalid("--grid needs --block, the threads in each block");
  for (int i = 0; i < std::max(given.grid_size(), given.block_size()); ++i) {
    uint64_t items = 0;
    if (__builtin_mul_overflow(Along(given.grid(), i), Along(given.block(), i), &items)) {
      return TooManyItems();
    }
    launch.add_global(items);
    launch.add_local(Along(given.block(), i));
  }
  return absl::OkStatus();
}

absl::Status FromGlobal(const v1::Launch& given, v1::Launch& launch) {
  if (given.global().empty()) {
    return Invalid("the launch has no size: give --global, or --grid and --block");
  }
  if (!given.local().empty() && given.local_auto()) {
    return Invalid("give --local a size or auto, but not both");
  }
  if (!given.local().empty() && given.local_size() != given.global_size()) {
    return Invalid("--global ", Commas(given.global()), " and --local ", Commas(given.local()),
                   " must have the same number of dimensions");
  }
  *launch.mutable_global() = given.global();
  *launch.mutable_local() = given.local();
  return absl::OkStatus();
}

// Fills in or checks the local size of a kernel that has reqd_work_group_size.
absl::Status ApplyRequired(const v1::Signature& signature, v1::Launch& launch) {
  const Sizes& required = signature.required_local();
  const bool given = !launch.local().empty();
  for (int i = 0; !given && i < launch.global_size(); ++i) launch.add_local(Along(required, i));
  for (int i = 0; i < kMaxDimensions; ++i) {
    if (Along(launch.local(), i) == Along(required, i)) continue;
    return Invalid(signature.name(), " has reqd_work_group_size(", Commas(required), "), so ",
                   given ? absl::StrCat("the local size cannot be ", Commas(launch.local()))
                         : absl::StrCat("--global needs at least ", i + 1, " dimensions"));
  }
  return absl::OkStatus();
}

absl::Status CheckDivides(const v1::Launch& launch) {
  for (int i = 0; i < launch.local_size(); ++i) {
    const uint64_t global = launch.global(i);
    const uint64_t local = launch.local(i);
    if (global % local == 0) continue;
    return Invalid("the local size ", Commas(launch.local()), " does not divide the global size ",
                   Commas(launch.global()), ": choose another, or round ", global, " up to ",
                   (global / local + 1) * local, " if the kernel checks its bounds");
  }
  return absl::OkStatus();
}

absl::Status CheckShared(uint64_t bytes, const v1::Signature& signature, v1::Api api) {
  if (bytes > 0 && api != v1::API_CUDA) {
    return Invalid("--shared is for CUDA: give an OpenCL __local parameter local:BYTES");
  }
  if (bytes == 0 && signature.uses_dynamic_shared()) {
    return Invalid(signature.name(), " has an extern __shared__ array: give --shared BYTES");
  }
  if (bytes > kMaxLocalBytes) {
    return Invalid("--shared ", FormatBytes(bytes), " is more than any device has");
  }
  return absl::OkStatus();
}

absl::Status ApplyOffset(const Sizes& offset, v1::Api api, v1::Launch& launch) {
  if (offset.empty()) return absl::OkStatus();
  if (offset.size() != launch.global_size()) {
    return Invalid("--offset ", Commas(offset), " and the global size ", Commas(launch.global()),
                   " must have the same number of dimensions");
  }
  const uint64_t largest = std::ranges::max(offset);
  if (largest == 0) return absl::OkStatus();
  if (api != v1::API_OPENCL) {
    return Invalid("--offset is for OpenCL: give a CUDA kernel its offset as an argument");
  }
  if (largest > kMaxWorkItems) return Invalid("--offset ", Commas(offset), " is past 2^62");
  *launch.mutable_offset() = offset;
  return absl::OkStatus();
}

// Local memory is usually sized for one size of group, and a larger group would overrun it.
bool HasLocalMemory(const v1::Signature& signature) {
  return signature.static_local_bytes() > 0 || signature.uses_dynamic_shared() ||
         std::ranges::count(signature.parameters(), v1::Parameter::LOCAL, &v1::Parameter::kind) > 0;
}

}  // namespace

absl::Status BindLaunch(const v1::Launch& given, const v1::Signature& signature, v1::Api api,
                        v1::Call& call) {
  ENCKE_TRY(BindProgramsLaunch(given, signature, api, call));
  if (!call.launch().local().empty()) return absl::OkStatus();
  if (HasLocalMemory(signature)) {
    return Invalid(signature.name(),
                   " has local memory, which may assume a group size, so none can be chosen for "
                   "it: give --local SIZE");
  }
  if (!signature.uses_groups() || given.local_auto()) return absl::OkStatus();
  return Invalid(signature.name(),
                 " uses groups or barriers, so its result may depend on the group size: give "
                 "--local SIZE, or --local auto to let the device choose");
}

absl::Status BindProgramsLaunch(const v1::Launch& given, const v1::Signature& signature,
                                v1::Api api, v1::Call& call) {
  ENCKE_TRY(CheckSizes("--global", given.global()));
  ENCKE_TRY(CheckSizes("--local", given.local()));
  ENCKE_TRY(CheckSizes("--grid", given.grid()));
  ENCKE_TRY(CheckSizes("--block", given.block()));
  v1::Launch& launch = *call.mutable_launch();
  const bool by_grid = !given.grid().empty() || !given.block().empty();
  ENCKE_TRY(by_grid ? FromGrid(given, launch) : FromGlobal(given, launch));
  const std::optional<uint64_t> items = CheckedProduct(launch.global(), 1, kMaxWorkItems);
  if (!items) return TooManyItems();

  if (!signature.required_local().empty()) ENCKE_TRY(ApplyRequired(signature, launch));
  ENCKE_TRY(CheckDivides(launch));
  ENCKE_TRY(ApplyOffset(given.offset(), api, launch));
  ENCKE_TRY(CheckShared(given.shared_bytes(), signature, api));
  launch.set_shared_bytes(given.shared_bytes());

  v1::Workload& workload = *call.mutable_workload();
  workload.set_work_items(*items);
  if (!launch.local().empty())
    workload.set_group_size(*CheckedProduct(launch.local(), 1, kMaxWorkItems));
  return absl::OkStatus();
}

absl::Status BindRounds(uint64_t rounds, v1::Call& call) {
  constexpr uint64_t kMaxLaunches = 100'000'000;
  const uint64_t steps = std::max(call.steps_size(), 1);
  if (rounds > kMaxLaunches / steps) {
    return Invalid("a job may have at most ", kMaxLaunches, " launches");
  }
  if (rounds > 1) call.set_rounds(rounds);
  const uint64_t launches = std::max<uint64_t>(rounds, 1) * steps;
  if (launches > 1) call.mutable_workload()->set_launches(launches);
  return absl::OkStatus();
}

}  // namespace encke::kernels
