#include "executor/failure.h"

#include "absl/strings/cord.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "base/units.h"

namespace encke::executor {
namespace {

constexpr absl::string_view kFailurePayload = "encke.v1.Failure";
// A failure is stored with its job, so its text is cut. The first errors are the ones that matter.
constexpr size_t kMaxTextBytes = 64 * kKiB;

std::string Truncated(absl::string_view text) {
  if (text.size() <= kMaxTextBytes) return ValidUtf8(text);
  return absl::StrCat(ValidUtf8(text.substr(0, kMaxTextBytes)), "\n[",
                      FormatBytes(text.size() - kMaxTextBytes), " more left out]\n");
}

}  // namespace

absl::Status Failed(v1::Failure::Kind kind, absl::string_view message, absl::string_view log) {
  v1::Failure failure;
  failure.set_kind(kind);
  failure.set_log(Truncated(log));
  absl::Status status = absl::AbortedError(message);
  status.SetPayload(kFailurePayload, absl::Cord(failure.SerializeAsString()));
  return status;
}

absl::Status NoSuchKernel(const std::string& entry, const std::vector<std::string>& kernels,
                          absl::string_view log) {
  return Failed(
      v1::Failure::BUILD,
      absl::StrCat(entry.empty() ? "name the kernel to run"
                                 : absl::StrCat("there is no kernel '", entry, "'"),
                   "; the program has ", kernels.empty() ? "none" : absl::StrJoin(kernels, ", ")),
      log);
}

absl::Status WrongArgumentCount(size_t taken, size_t given) {
  return LaunchRefused("the kernel takes ", taken, taken == 1 ? " argument" : " arguments",
                       ", but the call has ", given);
}

std::string ArgumentLabel(int position, const std::string& name) {
  if (name.empty() || name == absl::StrCat(position)) return absl::StrCat("argument ", position);
  return absl::StrCat("argument ", position, " (", name, ")");
}

v1::Failure ToFailure(const absl::Status& status) {
  v1::Failure failure;
  const auto payload = status.GetPayload(kFailurePayload);
  if (!payload || !failure.ParseFromString(std::string(*payload))) {
    failure.set_kind(v1::Failure::DEVICE);
  }
  failure.set_message(Truncated(status.message()));
  return failure;
}

}  // namespace encke::executor
