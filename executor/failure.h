// Statuses that carry a job's v1::Failure.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "encke/v1/job.pb.h"

namespace encke::executor {

absl::Status Failed(v1::Failure::Kind kind, absl::string_view message, absl::string_view log = "");

template <typename... Parts>
absl::Status LaunchRefused(const Parts&... parts) {
  return Failed(v1::Failure::LAUNCH, absl::StrCat(parts...));
}

absl::Status NoSuchKernel(const std::string& entry, const std::vector<std::string>& kernels,
                          absl::string_view log = "");

absl::Status WrongArgumentCount(size_t taken, size_t given);

// "argument 2 (x)", or "argument 2" if it has no other name.
std::string ArgumentLabel(int position, const std::string& name);

// A status without a v1::Failure is the host's fault rather than the job's, and counts as DEVICE.
v1::Failure ToFailure(const absl::Status& status);

}  // namespace encke::executor
