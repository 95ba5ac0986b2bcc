#include "executor/cuda/driver.h"

#include "base/status.h"
#include "executor/cuda/library.h"
#include "executor/failure.h"

namespace encke::cuda {
namespace {

v1::Failure::Kind FailureKindOf(int code) {
  switch (code) {
    case kInvalidImage:
    case kNoBinaryForGpu:
    case kInvalidPtx:
    case kUnsupportedPtxVersion:
    case kInvalidSource:
    case kNotFound:
      return v1::Failure::BUILD;
    case kInvalidValue:
    case kOutOfMemory:
    case kLaunchOutOfResources:
    case kInvalidClusterSize:
      return v1::Failure::LAUNCH;
    case kIllegalAddress:
    case kLaunchTimeout:
    case kAssert:
    case kHardwareStackError:
    case kIllegalInstruction:
    case kMisalignedAddress:
    case kInvalidAddressSpace:
    case kInvalidPc:
    case kLaunchFailed:
      return v1::Failure::CRASH;
    default:
      return v1::Failure::DEVICE;
  }
}

absl::Status FindDriverFunctions(const Library& library, DriverApi& api) {
  absl::Status status;
#define ENCKE_FIND(name, theirs, suffix, parameters) \
  status.Update(library.Find(#theirs #suffix, api.name));
  ENCKE_DRIVER_FUNCTIONS(ENCKE_FIND)
#undef ENCKE_FIND
  return Annotate(status, "install an NVIDIA driver of release 550 (CUDA 12.4) or later");
}

}  // namespace

absl::StatusOr<Driver> Driver::Load() {
  ENCKE_ASSIGN(const Library library, Library::Open("libcuda.so.1"));
  Driver driver;
  ENCKE_TRY(FindDriverFunctions(library, driver));
  const int code = driver.init(0);
  if (code == kNoDevice) return absl::NotFoundError("the NVIDIA driver finds no GPU");
  ENCKE_TRY(driver.Check(code, "starting the NVIDIA driver"));
  ENCKE_TRY(driver.Check(driver.get_version(&driver.version), "asking the driver's version"));
  return driver;
}

absl::Status Driver::Check(int code, absl::string_view doing) const {
  if (code == kSuccess) return absl::OkStatus();
  const char* name = nullptr;
  const char* meaning = nullptr;
  const bool known =
      get_error_name(code, &name) == kSuccess && get_error_string(code, &meaning) == kSuccess;
  const std::string error =
      known ? absl::StrCat(name, " (", meaning, ")") : absl::StrCat("CUDA error ", code);
  const char* remedy = code == kUnsupportedPtxVersion
                           ? "; the PTX is newer than the driver, so give a CUBIN or the source"
                           : "";
  return executor::Failed(FailureKindOf(code), absl::StrCat(doing, " failed with ", error, remedy));
}

}  // namespace encke::cuda
