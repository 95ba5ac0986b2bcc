#include "rpc/status.h"

#include "absl/strings/strip.h"
#include "base/text.h"

namespace encke::rpc {

v1::Refusal ToRefusal(const absl::Status& status) {
  v1::Refusal refusal;
  refusal.set_code(static_cast<int>(status.code()));
  refusal.set_message(ValidUtf8(status.message()));
  return refusal;
}

absl::Status FromRefusal(const v1::Refusal& refusal) {
  const bool known =
      refusal.code() >= 0 && refusal.code() <= static_cast<int>(absl::StatusCode::kUnauthenticated);
  return {known ? static_cast<absl::StatusCode>(refusal.code()) : absl::StatusCode::kUnknown,
          refusal.message()};
}

absl::string_view CauseOf(const absl::Status& status) {
  if (absl::IsDeadlineExceeded(status)) return "timed out";
  const absl::string_view message = absl::StripSuffix(status.message(), ": ");
  const size_t colon = message.rfind(": ");
  return message.substr(colon == absl::string_view::npos ? 0 : colon + 2);
}

}  // namespace encke::rpc
