#include "worker/control/identity.h"

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/status.h"
#include "base/units.h"

namespace encke::worker {

absl::StatusOr<std::string> LoadIdentity(const std::filesystem::path& state) {
  constexpr absl::string_view kFormat = "encke-worker 1 ";
  const std::filesystem::path file = state / "identity";
  if (std::error_code error; !std::filesystem::exists(file, error)) {
    ENCKE_TRY(WriteFileDurably(file, absl::StrCat(kFormat, RandomId(), "\n")));
  }
  ENCKE_ASSIGN(const std::string text, ReadFile(file, kKiB));
  absl::string_view identity = absl::StripAsciiWhitespace(text);
  if (absl::ConsumePrefix(&identity, kFormat) && CheckName("", identity).ok()) {
    return std::string(identity);
  }
  return absl::FailedPreconditionError(absl::StrCat(
      file.string(), " is damaged or from a newer release; remove it to join as a new worker"));
}

}  // namespace encke::worker
